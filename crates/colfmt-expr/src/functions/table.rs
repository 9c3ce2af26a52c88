//! Every function by its name. The manual's list is checked against this table.

use std::ops::RangeInclusive;

use arrow_schema::{DataType, TimeUnit};
use colfmt_common::names::nearest_name;
use colfmt_common::{Error, Result};
use colfmt_core::geometry::Edges;

use super::args::Args;
use super::arithmetic::{self, Operator};
use super::calendar::{self, Part};
use super::math::{self, Rounding};
use super::{
    cast, compare, geometry, hash, list, regex, text, time_arithmetic, time_format, variant,
};
use crate::syntax::expr::Comparison;
use crate::typed::node::TypedExpr;
use crate::typed::types::output_type;

/// The names with spaces between them, the number of arguments, and what binds a call.
type Function = (&'static str, RangeInclusive<usize>, fn(&Args) -> Result<TypedExpr>);

const ANY: usize = usize::MAX;

static FUNCTIONS: &[Function] = &[
    ("+", 2..=2, |args| operator(args, Operator::Add)),
    ("-", 1..=2, minus),
    ("*", 2..=2, |args| operator(args, Operator::Multiply)),
    ("/", 2..=2, |args| operator(args, Operator::Divide)),
    ("//", 2..=2, |args| operator(args, Operator::IntegerDivide)),
    ("% mod", 2..=2, |args| operator(args, Operator::Remainder)),
    ("& | xor << >>", 2..=2, arithmetic::bitwise),
    ("||", 2..=2, |args| {
        if is_list(args, 0) || is_list(args, 1) { list::concat(args) } else { text::join(args) }
    }),
    // Choices
    ("coalesce", 1..=ANY, compare::coalesce),
    ("ifnull", 2..=2, compare::coalesce),
    ("nullif", 2..=2, compare::nullif),
    ("if", 3..=3, compare::case),
    ("least", 1..=ANY, |args| compare::extreme(args, Comparison::Le)),
    ("greatest", 1..=ANY, |args| compare::extreme(args, Comparison::Ge)),
    ("hash", 1..=ANY, hash::hash),
    // Numbers
    ("abs", 1..=1, math::abs),
    ("sign", 1..=1, math::sign),
    ("round", 1..=2, |args| math::round(args, Rounding::Nearest)),
    ("trunc", 1..=2, |args| math::round(args, Rounding::TowardZero)),
    ("floor", 1..=1, |args| math::round(args, Rounding::Down)),
    ("ceil ceiling", 1..=1, |args| math::round(args, Rounding::Up)),
    ("sqrt", 1..=1, |args| math::rising(args, f64::sqrt)),
    ("cbrt", 1..=1, |args| math::rising(args, f64::cbrt)),
    ("exp", 1..=1, |args| math::rising(args, f64::exp)),
    ("ln", 1..=1, |args| math::rising(args, f64::ln)),
    ("log2", 1..=1, |args| math::rising(args, f64::log2)),
    ("log10", 1..=1, |args| math::rising(args, f64::log10)),
    ("log", 1..=2, math::log),
    ("power pow", 2..=2, |args| math::of_doubles(args, f64::powf)),
    ("pi", 0..=0, math::pi),
    ("degrees", 1..=1, |args| math::rising(args, f64::to_degrees)),
    ("radians", 1..=1, |args| math::rising(args, f64::to_radians)),
    ("sin", 1..=1, |args| math::of_double(args, f64::sin)),
    ("cos", 1..=1, |args| math::of_double(args, f64::cos)),
    ("tan", 1..=1, |args| math::of_double(args, f64::tan)),
    ("asin", 1..=1, |args| math::of_double(args, f64::asin)),
    ("acos", 1..=1, |args| math::of_double(args, f64::acos)),
    ("atan", 1..=1, |args| math::rising(args, f64::atan)),
    ("atan2", 2..=2, |args| math::of_doubles(args, f64::atan2)),
    ("isnan", 1..=1, |args| math::float_test(args, f64::is_nan)),
    ("isinf", 1..=1, |args| math::float_test(args, f64::is_infinite)),
    ("isfinite", 1..=1, |args| math::float_test(args, f64::is_finite)),
    // Strings
    ("lower lcase", 1..=1, |args| text::change_case(args, false)),
    ("upper ucase", 1..=1, |args| text::change_case(args, true)),
    ("length len char_length", 1..=1, |args| {
        if is_list(args, 0) { list::length(args) } else { text::length(args) }
    }),
    ("strlen octet_length", 1..=1, text::byte_length),
    ("trim", 1..=2, |args| text::trim(args, true, true)),
    ("ltrim", 1..=2, |args| text::trim(args, true, false)),
    ("rtrim", 1..=2, |args| text::trim(args, false, true)),
    ("substring substr", 2..=3, text::substring),
    ("left", 2..=2, text::left),
    ("right", 2..=2, text::right),
    ("concat", 1..=ANY, |args| {
        if is_list(args, 0) { list::concat(args) } else { text::concat(args, false) }
    }),
    ("concat_ws", 2..=ANY, |args| text::concat(args, true)),
    ("replace", 3..=3, text::replace),
    ("translate", 3..=3, text::translate),
    ("split_part", 3..=3, text::split_part),
    ("string_split str_split split", 2..=2, text::split),
    ("strpos instr position", 2..=2, text::position),
    ("contains", 2..=2, contains),
    ("starts_with prefix", 2..=2, |args| text::test(args, |text, start| text.starts_with(start))),
    ("ends_with suffix", 2..=2, |args| text::test(args, |text, end| text.ends_with(end))),
    ("lpad", 3..=3, |args| text::pad(args, true)),
    ("rpad", 3..=3, |args| text::pad(args, false)),
    ("repeat", 2..=2, text::repeat),
    ("reverse", 1..=1, text::reverse),
    ("ascii", 1..=1, text::code_point),
    ("chr", 1..=1, text::character),
    ("regexp_matches regexp_like", 2..=3, |args| regex::matches(args, false)),
    ("regexp_full_match", 2..=3, |args| regex::matches(args, true)),
    ("regexp_extract", 2..=4, regex::extract),
    ("regexp_replace", 3..=4, regex::replace),
    // Dates and times
    ("now today", 0..=0, |_| Err(Error::invalid("the time of the operation is not set"))),
    (
        "year quarter month week weekofyear day dayofmonth dayofweek weekday isodow dayofyear",
        1..=1,
        part,
    ),
    (
        "hour minute second millisecond microsecond isoyear yearweek decade century epoch",
        1..=1,
        part,
    ),
    ("date_part datepart", 2..=2, |args| {
        calendar::extract(args, 1, Part::named(&args.constant_text(0)?)?)
    }),
    ("date_trunc datetrunc", 2..=2, calendar::date_trunc),
    ("date_diff datediff", 3..=3, calendar::date_diff),
    ("date_add", 2..=2, |args| operator(args, Operator::Add)),
    ("time_bucket", 2..=2, calendar::time_bucket),
    ("date", 1..=1, |args| cast::convert(&args.values[0], &DataType::Date32)),
    ("last_day", 1..=1, calendar::last_day),
    ("make_date", 3..=3, calendar::make_date),
    ("epoch_ms", 1..=1, |args| calendar::epoch_in(args, TimeUnit::Millisecond)),
    ("epoch_us", 1..=1, |args| calendar::epoch_in(args, TimeUnit::Microsecond)),
    ("epoch_ns", 1..=1, |args| calendar::epoch_in(args, TimeUnit::Nanosecond)),
    ("to_timestamp", 1..=1, calendar::to_timestamp),
    ("timezone", 2..=2, calendar::timezone),
    ("dayname", 1..=1, |args| time_format::format_time(args.timestamp(0)?, "%A")),
    ("monthname", 1..=1, |args| time_format::format_time(args.timestamp(0)?, "%B")),
    ("strftime", 2..=2, time_format::strftime),
    ("strptime", 2..=2, |args| time_format::strptime(args, false)),
    ("try_strptime", 2..=2, |args| time_format::strptime(args, true)),
    // Lists, maps and structs
    ("list_value", 0..=ANY, list::list_value),
    ("array_length cardinality", 1..=1, list::length),
    ("list_extract list_element array_extract", 2..=2, subscript),
    ("list_slice array_slice", 3..=3, |args| {
        if is_list(args, 0) { list::slice(args) } else { text::subscript(args) }
    }),
    ("list_concat array_concat", 1..=ANY, list::concat),
    ("list_contains list_has array_contains array_has map_contains", 2..=2, list::contains),
    ("list_position array_position", 2..=2, list::position),
    ("list_has_any array_has_any", 2..=2, |args| list::has(args, false)),
    ("list_has_all array_has_all", 2..=2, |args| list::has(args, true)),
    ("list_min", 1..=1, |args| list::extreme(args, false)),
    ("list_max", 1..=1, |args| list::extreme(args, true)),
    ("list_sum", 1..=1, |args| list::sum(args, false)),
    ("list_avg", 1..=1, |args| list::sum(args, true)),
    ("array_to_string", 2..=2, list::to_string),
    ("map_keys", 1..=1, |args| list::map_side(args, 0)),
    ("map_values", 1..=1, |args| list::map_side(args, 1)),
    ("struct_extract", 2..=2, list::field),
    // Variants and JSON
    ("variant", 1..=1, variant::to_variant),
    ("json try_json", 1..=1, variant::to_json),
    // Geometries
    ("st_intersects_extent", 2..=2, |args| geometry::intersects_extent(args, Edges::Planar)),
    ("st_makeenvelope", 4..=4, geometry::make_envelope),
    ("st_astext st_aswkt", 1..=1, geometry::as_text),
];

/// The names of all functions, without the operators.
pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS
        .iter()
        .flat_map(|(names, ..)| names.split(' '))
        .filter(|name| name.starts_with(char::is_alphabetic))
}

/// What binds a call of `name` with that many arguments.
pub(crate) fn find_function(name: &str, count: usize) -> Result<fn(&Args) -> Result<TypedExpr>> {
    let Some((_, counts, bind)) =
        FUNCTIONS.iter().find(|(names, ..)| names.split(' ').any(|its| its == name))
    else {
        let advice = match nearest_name(name, function_names()) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => "the manual's page on filters lists them".into(),
        };
        return Err(Error::invalid(format_args!("no function {name:?}; {advice}")));
    };
    let wanted = match (*counts.start(), *counts.end()) {
        _ if counts.contains(&count) => return Ok(*bind),
        (1, 1) => "1 argument".into(),
        (min, ANY) => format!("{min} or more arguments"),
        (min, max) if min == max => format!("{min} arguments"),
        (min, max) => format!("{min} to {max} arguments"),
    };
    Err(Error::invalid(format_args!("{name} takes {wanted}, not {count}")))
}

fn is_list(args: &Args, index: usize) -> bool {
    matches!(args.data_type(index), DataType::List(_))
}

fn operator(args: &Args, operator: Operator) -> Result<TypedExpr> {
    let types = [args.data_type(0), args.data_type(1)];
    if types.iter().all(|side| side.is_numeric() || *side == DataType::Null) {
        return arithmetic::on_numbers(args, operator);
    }
    time_arithmetic::on_times(args, operator)?.ok_or_else(|| {
        let advice = match &types {
            [DataType::Utf8View, DataType::Utf8View] if operator == Operator::Add => {
                "join strings with ||"
            }
            [DataType::Timestamp(..), other] if other.is_numeric() => {
                "use an interval, as in INTERVAL 1 DAY"
            }
            _ => "convert a side with CAST",
        };
        let [left, right] = types.each_ref().map(output_type);
        Error::invalid(format_args!("there is no {left} {} {right}; {advice}", args.name))
    })
}

fn minus(args: &Args) -> Result<TypedExpr> {
    match (args.len(), args.data_type(0)) {
        (1, DataType::Interval(_)) => Ok(time_arithmetic::negate(args.any(0)?)),
        (1, _) => arithmetic::negate(args),
        _ => operator(args, Operator::Subtract),
    }
}

fn part(args: &Args) -> Result<TypedExpr> {
    calendar::extract(args, 0, Part::named(args.name)?)
}

fn contains(args: &Args) -> Result<TypedExpr> {
    match is_list(args, 0) || list::is_map(args) {
        true => list::contains(args),
        false => text::test(args, |text, part| text.contains(part)),
    }
}

fn subscript(args: &Args) -> Result<TypedExpr> {
    match args.data_type(0) {
        DataType::Map(..) => list::map_value(args),
        DataType::Struct(_) => list::field(args),
        DataType::Utf8View => text::subscript(args),
        _ => list::extract(args),
    }
}
