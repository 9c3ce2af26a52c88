//! `verify` on a table's vector indexes.

use std::path::PathBuf;

use arrow_array::FixedSizeListArray;
use arrow_array::types::Float32Type;

use super::*;

/// Makes a table of 60 rows with an index, whose folder it gives. Row 7 has a NaN, and row `null`
/// has no vector.
fn indexed(folder: &Folder, table: &str, kind: &str, null: i64) -> PathBuf {
    let x = |id| if id == 7 { f32::NAN } else { id as f32 };
    let points = (0..60).map(|id| (id != null).then(|| [Some(x(id)), Some(1.0)]));
    let points = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(points, 2);
    folder.save_ipc("rows.arrow", &batch([("id", integers(0..60)), ("point", Arc::new(points))]));
    folder.run(&["convert", "rows.arrow", table]);
    folder.run(&["index", "create", table, "--column", "point", "--type", kind]);
    folder.files_in(&format!("{table}/_indices")).remove(0)
}

fn vector_problems(folder: &Folder) -> Vec<String> {
    let problems = folder.problems(&["t.lance"]);
    let of_indexes = problems.iter().filter(|problem| problem["kind"] == "vector-index");
    texts(of_indexes, "message").into_iter().map(String::from).collect()
}

#[test]
fn an_index_stays_sound_as_its_table_changes() {
    for kind in ["ivf-pq", "hnsw"] {
        let folder = Folder::new();
        indexed(&folder, "t.lance", kind, 3);
        for change in [
            &["table", "delete", "t.lance", "--where", "id > 50"][..],
            &["table", "append", "t.lance", "rows.arrow"],
            &["index", "extend", "t.lance"],
            &["table", "compact", "t.lance"],
        ] {
            folder.run(change);
            assert_eq!(folder.problems(&["t.lance"]), [] as [Value; 0], "{change:?}");
        }
    }
}

#[test]
fn a_damaged_or_lost_index_file_is_reported_once() {
    let folder = Folder::new();
    let index = indexed(&folder, "t.lance", "hnsw", 3);
    for file in ["index.idx", "auxiliary.idx"].map(|name| index.join(name)) {
        let sound = fs::read(&file).unwrap();
        fs::write(&file, [&[0xff; 100], &sound[100..]].concat()).unwrap();
        assert_eq!(texts(&folder.problems(&["t.lance"]), "kind"), ["vector-index"]);
        fs::remove_file(&file).unwrap();
        assert_eq!(texts(&folder.problems(&["t.lance"]), "kind"), ["missing"]);
        fs::write(&file, sound).unwrap();
    }
    fs::remove_file(&folder.files_in("t.lance/data")[0]).unwrap();
    assert_eq!(texts(&folder.problems(&["t.lance"]), "kind"), ["missing"]);
}

#[test]
fn the_index_of_other_rows_lacks_an_entry() {
    let folder = Folder::new();
    let [own, other] = [("t.lance", 3), ("u.lance", 40)]
        .map(|(table, null)| indexed(&folder, table, "ivf-pq", null));
    fs::remove_dir_all(&own).unwrap();
    fs::rename(other, own).unwrap();
    let expected = "the index \"point_idx\": it has no entry for 1 of its rows, such as row 40";
    assert_eq!(vector_problems(&folder), [expected]);
}

#[test]
fn an_entry_that_names_another_row_repeats_that_and_leaves_out_its_own() {
    let folder = Folder::new();
    let file = indexed(&folder, "t.lance", "hnsw", 3).join("auxiliary.idx");
    let mut bytes = fs::read(&file).unwrap();
    let entry = bytes.windows(8).position(|row| row == 41_u64.to_le_bytes()).unwrap();
    bytes[entry] = 42;
    fs::write(&file, bytes).unwrap();
    let expected = [("several entries", 42), ("no entry", 41)].map(|(fault, row)| {
        format!("the index \"point_idx\": it has {fault} for 1 of its rows, such as row {row}")
    });
    assert_eq!(vector_problems(&folder), expected);
}
