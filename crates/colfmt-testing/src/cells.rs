//! Values as text that is equal however they are laid out.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, IntervalUnit, TimeUnit};

pub fn assert_same_rows(expected: &RecordBatch, read: &[RecordBatch], case: &str) {
    for (index, field) in expected.schema().fields().iter().enumerate() {
        let got: Vec<_> = read.iter().flat_map(|batch| cells(batch.column(index))).collect();
        assert_eq!(got.len(), expected.num_rows(), "{case}");
        for (row, (want, got)) in cells(expected.column(index)).iter().zip(&got).enumerate() {
            assert_eq!(want, got, "{case}, row {row} of {field}");
        }
    }
}

pub fn cells(array: &dyn Array) -> Vec<String> {
    let rows = || 0..array.len();
    let through = |data_type: &DataType| cells(&arrow_cast::cast(array, data_type).unwrap());
    let lists = |item: &dyn Fn(usize) -> arrow_array::ArrayRef| {
        rows().map(|row| format!("[{}]", cells(&item(row)).join(","))).collect()
    };
    let mut cells: Vec<String> = match array.data_type() {
        DataType::Dictionary(_, values) => return through(values),
        DataType::RunEndEncoded(..) => {
            let runs = array.as_run::<Int32Type>();
            let values = cells(runs.values());
            return rows().map(|row| values[runs.get_physical_index(row)].clone()).collect();
        }
        DataType::Null => rows().map(|_| "null".into()).collect(),
        DataType::Boolean => array.as_boolean().values().iter().map(|v| v.to_string()).collect(),
        DataType::Struct(_) => {
            let fields: Vec<_> = array.as_struct().columns().iter().map(|c| cells(c)).collect();
            rows().map(|row| fields.iter().map(|f| format!("({})", f[row])).collect()).collect()
        }
        DataType::List(_) => lists(&|row| array.as_list::<i32>().value(row)),
        DataType::LargeList(_) => lists(&|row| array.as_list::<i64>().value(row)),
        DataType::ListView(_) => lists(&|row| array.as_list_view::<i32>().value(row)),
        DataType::FixedSizeList(..) => lists(&|row| array.as_fixed_size_list().value(row)),
        DataType::Map(..) => lists(&|row| std::sync::Arc::new(array.as_map().value(row))),
        DataType::Binary => array.as_binary::<i32>().iter().map(|v| format!("{v:?}")).collect(),
        DataType::Timestamp(TimeUnit::Second, zone) => {
            through(&DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
        }
        DataType::Time32(TimeUnit::Second) => through(&DataType::Time32(TimeUnit::Millisecond)),
        DataType::Date64 => through(&DataType::Date32),
        DataType::Interval(IntervalUnit::DayTime | IntervalUnit::YearMonth) => {
            through(&DataType::Interval(IntervalUnit::MonthDayNano))
        }
        other => match other.primitive_width() {
            Some(width) => {
                let data = array.to_data();
                let values = data.buffers()[0].chunks(width).skip(data.offset());
                values.take(array.len()).map(|bytes| format!("{bytes:?}")).collect()
            }
            None => through(&DataType::Binary),
        },
    };
    rows().filter(|&row| array.is_null(row)).for_each(|row| cells[row] = "null".into());
    cells
}
