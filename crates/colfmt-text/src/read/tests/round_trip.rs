//! What is written reads back.

use arrow_schema::Field;
use colfmt_testing::random;
use rand::prelude::*;

use super::*;
use crate::read::types::readable;

const FORMATS: [TextFormat; 2] = [TextFormat::Csv(CsvStyle::PLAIN), TextFormat::JsonLines];

#[test]
fn values_of_any_type_come_back_when_their_types_are_given() {
    // Random times of day lie outside the day.
    let has_times = |field: &Field| {
        ["Time32", "Time64"].iter().any(|time| field.data_type().to_string().contains(time))
    };
    for seed in 0..150 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let fields = std::iter::repeat_with(|| random::field(rng, "x", 2));
        let fields = fields
            .filter(|field| readable(field).is_some() && !has_times(field))
            .zip(["a", "b", "c"]);
        let fields =
            fields.map(|(field, name)| Arc::new((*field).clone().with_name(name))).collect();
        let batch = random::batch(rng, fields, 20);
        for format in FORMATS {
            let text = written(&batch.schema(), std::slice::from_ref(&batch), format);
            let found = attempt(&text, |options| {
                *options = TextOptions::new().expect_types(batch.schema().fields());
                options.keep_empty_rows = true;
            });
            let found = found.unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            let expected = batch.schema_ref().fields().iter().filter_map(|field| readable(field));
            assert_eq!(found.types(), expected.map(|f| f.data_type().clone()).collect::<Vec<_>>());
            // As text, because that has all of a value but the payload of a NaN.
            let json = |schema, batches| written(schema, batches, TextFormat::JsonLines);
            assert_eq!(
                json(&found.schema, &found.batches),
                json(batch.schema_ref(), std::slice::from_ref(&batch))
            );
        }
    }
}

#[test]
fn floats_integers_and_awkward_text_come_back_by_inference() {
    let rng = &mut StdRng::seed_from_u64(0);
    let words = [
        "", " ", " a ", "a;b", "a\tb", "a|b", "\"", "a,b", "\r", "\n", "NA", "007", "\u{feff}",
        "#", "Total",
    ];
    let floats = (0..2000)
        .map(|_| f64::from_bits(rng.random()))
        .map(|x| if x.is_nan() { f64::NAN } else { x });
    let floats = arrow_array::Float64Array::from_iter_values(floats);
    let integers = arrow_array::UInt64Array::from_iter_values((0..2000).map(|_| rng.random()));
    let texts: arrow_array::StringArray = (0..2000).map(|row| words.get(row % 16)).collect();
    let columns: [(_, arrow_array::ArrayRef); 3] =
        [(" a;", Arc::new(texts)), ("b", Arc::new(floats)), ("c", Arc::new(integers))];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    for format in FORMATS {
        let found = read(written(&batch.schema(), std::slice::from_ref(&batch), format));
        assert_eq!(
            (found.names(), found.batches[0].columns()),
            (vec![" a;", "b", "c"], batch.columns())
        );
    }
}

#[test]
fn a_row_of_nulls_comes_back_from_csv() {
    let rows = read("{\"s\":\"a\",\"n\":1}\n{}\n{\"s\":\"b\"}\n{}\n");
    let csv = written(&rows.schema, &rows.batches, TextFormat::Csv(CsvStyle::PLAIN));
    assert_same(&read(&csv), &rows, &csv);
}
