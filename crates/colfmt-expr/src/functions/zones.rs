//! Timestamps between units, and between instants and what a zone's clocks show.

use arrow_buffer::i256;
use arrow_schema::DataType;
use colfmt_common::Result;

use crate::order::domain::{DAY_SECONDS, Domain, OrderKey, SECOND_NANOS};
use crate::order::local_time::{Zone, zone_of};
use crate::order::stats::ValueStats;
use crate::typed::node::{BoundsRule, Kernel, TypedExpr};

/// The nanoseconds in one unit of a date, a time, a timestamp or a duration.
pub(super) fn tick_nanos(data_type: &DataType) -> i64 {
    match Domain::of(data_type) {
        Domain::Instant { nanos } | Domain::Time { nanos } | Domain::Duration { nanos } => nanos,
        _ => 1,
    }
}

pub(super) fn ticks_per_second(data_type: &DataType) -> i64 {
    SECOND_NANOS / tick_nanos(data_type)
}

/// What the clocks of a timestamp's zone show, as a timestamp without one.
pub(super) fn to_local(instant: &TypedExpr) -> Result<TypedExpr> {
    match zone_of(&instant.data_type) {
        Some(zone) => Ok(to_local_in(instant, Zone::new(zone)?)),
        None => Ok(instant.clone()),
    }
}

pub(super) fn to_local_in(instant: &TypedExpr, zone: Zone) -> TypedExpr {
    let DataType::Timestamp(unit, _) = instant.data_type else { return instant.clone() };
    shift(instant, DataType::Timestamp(unit, None), zone, 1, Zone::offset_at)
}

/// The instant at which the clocks of `zone` show `local`.
pub(super) fn from_local(local: &TypedExpr, zone: Option<&str>) -> Result<TypedExpr> {
    let (DataType::Timestamp(unit, _), Some(name)) = (&local.data_type, zone) else {
        return Ok(local.clone());
    };
    let data_type = DataType::Timestamp(*unit, Some(name.into()));
    Ok(shift(local, data_type, Zone::new(name)?, -1, Zone::offset_of_local))
}

/// Adds the zone's offset to each value, times `sign`.
fn shift(
    time: &TypedExpr,
    to: DataType,
    zone: Zone,
    sign: i64,
    offset: fn(Zone, i64) -> i64,
) -> TypedExpr {
    let per_second = ticks_per_second(&to);
    let kernel = match zone {
        Zone::Fixed(offset) => Kernel::unary(to, move |ticks: i64| {
            Some(ticks.saturating_add(sign * offset * per_second))
        })
        .monotonic(),
        Zone::Named(_) => {
            let step =
                move |ticks: i64| sign * offset(zone, ticks.div_euclid(per_second)) * per_second;
            // A change of the clocks within a day of an extreme may put a neighbour beyond it.
            let candidates = move |key: &Option<OrderKey>| {
                let OrderKey::Number(ticks) = key.as_ref()? else { return None };
                let ticks = i64::try_from(ticks.to_i128()?).ok()?;
                let steps = [-1, 0, 1]
                    .map(|days| step(ticks.saturating_add(days * DAY_SECONDS * per_second)));
                Some(steps.map(|step| OrderKey::Number(i256::from(ticks.saturating_add(step)))))
            };
            let bounds = move |stats: &[ValueStats]| {
                let min = candidates(&stats[0].min)?.into_iter().min();
                let max = candidates(&stats[0].max)?.into_iter().max();
                Some(ValueStats { min, max, ..stats[0] })
            };
            Kernel::unary(to, move |ticks: i64| Some(ticks.saturating_add(step(ticks))))
                .with_bounds(BoundsRule::Custom(Box::new(bounds)))
        }
    };
    kernel.apply([time.clone()])
}

/// A kernel from the 64-bit ticks of `from` to those of `to`. It is null out of range.
pub(super) fn rescale(from: &DataType, to: &DataType) -> Kernel {
    let (old, new) = (tick_nanos(from), tick_nanos(to));
    let per_tick = new / old;
    let kernel = match to {
        _ if old >= new => {
            Kernel::unary(to.clone(), move |ticks: i64| ticks.checked_mul(old / new))
        }
        // A timestamp is rounded, as in DuckDB. A time of day must not reach the next midnight.
        DataType::Timestamp(..) => Kernel::unary(to.clone(), move |ticks: i64| {
            Some(ticks / per_tick + ticks % per_tick * 2 / per_tick)
        }),
        _ => Kernel::unary(to.clone(), move |ticks: i64| Some(ticks / per_tick)),
    };
    kernel.monotonic()
}

/// A kernel of `op` on the whole seconds of 64-bit ticks. Each unit has its own loop, because
/// dividing by a constant is several times faster.
pub(super) fn on_seconds<O: arrow_buffer::ArrowNativeType>(
    from: &DataType,
    to: DataType,
    op: impl Fn(i64) -> Option<O> + Send + Sync + 'static,
) -> Kernel {
    match ticks_per_second(from) {
        1_000_000 => Kernel::unary(to, move |ticks: i64| op(ticks.div_euclid(1_000_000))),
        SECOND_NANOS => Kernel::unary(to, move |ticks: i64| op(ticks.div_euclid(SECOND_NANOS))),
        per_second => Kernel::unary(to, move |ticks: i64| op(ticks.div_euclid(per_second))),
    }
}
