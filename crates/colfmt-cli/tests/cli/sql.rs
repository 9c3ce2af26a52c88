//! `--select` and `--param`.

use super::Folder;

#[test]
fn select_computes_columns_of_any_source() {
    let folder = Folder::with_sample(2000);
    std::fs::write(
        folder.path().join("t.csv"),
        folder.run(&["cat", "t.arrow", "-c", "id,text", "-f", "csv"]),
    )
    .unwrap();
    for source in ["t.parquet", "t.arrow", "t.csv"] {
        let select = "_rownum, ID, upper(text) AS loud, id * 2";
        let rows =
            folder.run(&["cat", source, "--select", select, "-w", "id % 1500 = 7", "-f", "csv"]);
        assert_eq!(rows, "_rownum,id,loud,id * 2\n7,7,ROW 7,14\n1507,1507,ROW 1507,3014\n");
    }
    assert!(
        folder.fail(1, &["cat", "t.parquet", "--select", "*, 1 AS id"]).contains("two columns")
    );
}

#[test]
fn a_computed_column_sorts_and_partitions() {
    let folder = Folder::with_sample(10);
    let select = ["--select", "id, id % 2 AS odd, meta.rank"];
    folder.run(
        &[
            &["convert", "t.parquet", "out/", "--partition-by", "odd", "--sort", "rank"][..],
            &select,
        ]
        .concat(),
    );
    assert_eq!(
        folder.run(&["cat", "out", "-c", "id", "-w", "odd = 1", "-f", "csv"]),
        "id\n9\n7\n5\n3\n1\n"
    );
}

#[test]
fn parameters_stay_values_in_reads_and_changes() {
    let folder = Folder::with_sample(3);
    folder.run(&["table", "create", "t.lance", "t.parquet"]);
    let params = ["--param", "n=01", "--param", "text=x' OR '' = '"];
    let run = |arguments: &[&str]| folder.run(&[arguments, &params].concat());
    run(&["table", "delete", "t.lance", "-w", "text = $text"]);
    run(&["table", "update", "t.lance", "--set", "id = id + $n, text = $n", "-w", "id > $n"]);
    run(&["table", "add-columns", "t.lance", "--select", "length(text || $text) AS size"]);
    let rows = run(&["cat", "t.lance", "-c", "id,text,size", "-w", "id >= $n", "-f", "csv"]);
    assert_eq!(rows, "id,text,size\n1,row 1,17\n3,01,14\n");
    assert!(folder.fail(1, &["cat", "t.lance", "-w", "id = $id"]).contains("$id has no value"));
}

#[test]
fn a_list_parameter_is_given_item_by_item() {
    let folder = Folder::with_sample(5);
    let query = ["cat", "t.parquet", "-c", "id", "-f", "csv", "-w", "id IN $k"];
    assert_eq!(
        folder.run(&[&query[..], &["--param", "k[]=1", "--param", "k[]=03"]].concat()),
        "id\n1\n3\n"
    );
    assert!(folder.fail(1, &[&query[..], &["--param", "k=1,3"]].concat()).contains("NAME[]=VALUE"));
}
