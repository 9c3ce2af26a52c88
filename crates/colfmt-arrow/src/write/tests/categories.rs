//! Dictionary columns, as other readers need them.

use arrow_array::cast::AsArray;
use arrow_array::{DictionaryArray, Int8Array, Int32Array, StringArray};
use arrow_schema::{DataType, Field, Schema};
use parquet::basic::Encoding as Stored;

use super::*;

fn words(numbers: std::ops::Range<i32>) -> Arc<StringArray> {
    Arc::new(numbers.map(|number| Some(format!("word {number}"))).collect())
}

#[test]
fn a_dictionary_column_falls_back_to_plain_which_is_all_that_pyarrow_reads_into_one() {
    let batch = column(DictionaryArray::new(Int32Array::from_iter_values(0..50), words(0..50)));
    let file = metadata(&write(&batch, &options(|_| ())));
    let encodings: Vec<Stored> = file.row_group(0).column(0).encodings().collect();
    assert_eq!(encodings, [Stored::PLAIN, Stored::RLE]);
}

#[test]
fn ordered_categories_keep_their_order_and_those_not_used() {
    let grades = StringArray::from(vec!["low", "middle", "high", "unused"]);
    let array = DictionaryArray::new(Int8Array::from(vec![2, 0, 1]), Arc::new(grades.clone()));
    let field = Field::new("c", array.data_type().clone(), false).with_dict_is_ordered(true);
    let batch =
        RecordBatch::try_new(Schema::new(vec![field]).into(), vec![Arc::new(array)]).unwrap();
    let back = read(&try_write(&batch, 2, &options(|_| ())).unwrap()).remove(0);
    assert_eq!(back.column(0).as_any_dictionary().values().as_string::<i32>(), &grades);
    assert_eq!(back, batch);
}

#[test]
fn keys_are_widened_only_if_a_chunk_has_more_values_than_they_reach() {
    for (second, keys) in [(28..128, DataType::Int8), (29..129, DataType::Int32)] {
        let batches = [0..100, second].map(|range| {
            column(DictionaryArray::new(Int8Array::from_iter_values(0..100), words(range)))
        });
        let mut writer =
            ParquetWriter::new(Vec::new(), batches[0].schema(), &options(|_| ())).unwrap();
        batches.iter().for_each(|batch| writer.write(batch).unwrap());
        let file = ParquetRecordBatchReaderBuilder::try_new(Bytes::from(writer.finish().unwrap()))
            .unwrap();
        assert_eq!(
            file.schema().field(0).data_type(),
            &DataType::Dictionary(keys.into(), DataType::Utf8.into())
        );
    }
}
