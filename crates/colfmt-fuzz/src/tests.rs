//! A short run of each target, on seeded mutations of sound inputs.

use std::fs;
use std::path::{Path, PathBuf};

use arrow_array::cast::AsArray;
use colfmt::Dataset;
use rand::prelude::*;

use super::*;

const FIXTURES: &str = "integration-tests/fixtures/0.1.0";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Every seed must be accepted, and of their mutations some but not all.
fn assert_survives_mutations(run: impl Fn(&[u8]) -> bool, seeds: &[Vec<u8>], rounds: usize) {
    for (number, seed) in seeds.iter().enumerate() {
        assert!(run(seed), "seed {number} is refused");
    }
    let rng = &mut StdRng::seed_from_u64(0);
    let accepted = seeds.iter().cycle().take(rounds).filter(|seed| run(&mutated(seed, rng)));
    assert!((1..rounds).contains(&accepted.count()));
}

fn mutated(valid: &[u8], rng: &mut StdRng) -> Vec<u8> {
    let mut bytes = valid.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let [at, from] = [bytes.len(), valid.len()].map(|length| rng.random_range(0..length));
        match rng.random_range(0..8) {
            0 => bytes.truncate(at + 1),
            1 => drop(bytes.splice(at..at, valid[from..].iter().copied().take(6))),
            2 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
            3..6 => bytes[at] = valid[from],
            _ => bytes[at] ^= 1 << rng.random_range(0..8),
        }
    }
    bytes
}

/// The files in `folder` of `table`, as the Lance target takes them.
fn packed(table: &Path, folder: &str) -> Vec<u8> {
    let names = table.join(folder).read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    let mut paths: Vec<_> = names.map(|name| format!("{folder}/{}", name.display())).collect();
    paths.sort();
    let pack = |path: &String| match fs::read(table.join(path)) {
        Ok(content) => [lance::SEPARATOR, path.as_bytes(), b"\n", &content].concat(),
        Err(_) => packed(table, path),
    };
    paths.iter().flat_map(pack).collect()
}

#[test]
fn geometries_withstand_mutations() {
    let lines =
        fs::read_to_string(in_repository("crates/colfmt-fuzz/seeds/geometries.txt")).unwrap();
    let byte = |digits: &[u8]| u8::from_str_radix(str::from_utf8(digits).unwrap(), 16).unwrap();
    let seeds = lines.lines().map(|line| line.as_bytes().chunks(2).map(byte).collect());
    assert_survives_mutations(geometry::run, &Vec::from_iter(seeds), 20_000);
}

#[test]
fn a_geoparquet_file_withstands_mutations() {
    let path = in_repository("integration-tests/fixtures/0.2.0/geometry.parquet");
    assert_survives_mutations(parquet::run, &[fs::read(path).unwrap()], 100);
}

#[test]
fn parquet_withstands_mutations() {
    let paths = ["samples/planets.parquet".to_owned(), format!("{FIXTURES}/default.parquet")];
    assert_survives_mutations(
        parquet::run,
        &paths.map(|p| fs::read(in_repository(&p)).unwrap()),
        200,
    );
}

#[test]
fn encrypted_files_and_their_keys_withstand_mutations() {
    let folder = in_repository("integration-tests/fixtures/0.2.0/encrypted");
    let files = ["uniform.parquet", "columns.parquet", "signed-ctr.parquet"];
    let keys = ["keys.json", "_KEY_MATERIAL_FOR_wrapped.parquet.json"];
    for names in [&files[..], &keys] {
        let seeds = Vec::from_iter(names.iter().map(|name| fs::read(folder.join(name)).unwrap()));
        assert_survives_mutations(encryption::run, &seeds, 300);
    }
}

#[test]
fn a_branch_with_stable_row_ids_withstands_mutations_of_its_metadata_and_indexes() {
    let table = in_repository("integration-tests/fixtures/0.2.0/branched.lance");
    let pack = |folders: &[&str]| Vec::from_iter(folders.iter().flat_map(|it| packed(&table, it)));
    let rows = pack(&["_versions", "data", "tree/trial/data"]);
    let metadata = pack(&["tree/trial/_versions", "_refs"]);
    let indexes = pack(&["_indices"]);
    for (sound, mutated) in [(&indexes, &metadata), (&metadata, &indexes)] {
        let run = |input: &[u8]| lance::run(&[&rows, sound, input].concat());
        assert_survives_mutations(run, std::slice::from_ref(mutated), 120);
    }
}

#[test]
fn an_indexed_lance_table_withstands_mutations() {
    let table = in_repository(FIXTURES).join("indexed.lance");
    let folders = ["_versions", "_deletions", "data", "_indices"].map(|name| packed(&table, name));
    assert!(!lance::run(&folders[..3].concat()), "the indexes are not read");
    assert_survives_mutations(lance::run, &[folders.concat()], 150);
}

#[test]
fn scalar_indexes_withstand_mutations() {
    let table = in_repository("integration-tests/fixtures/0.2.0/scalar-indexes.lance");
    let others = ["_versions", "_deletions", "data"].map(|name| packed(&table, name)).concat();
    assert!(!lance::run(&others), "the indexes are not read");
    let checked = packed(&table, "_indices");
    // Without checksums, as pylance writes them, damage gets further.
    let mut unchecked = checked.clone();
    let key = b"colfmt:crc";
    let places = checked.windows(key.len()).enumerate().filter(|(_, window)| window == key);
    places.for_each(|(at, _)| unchecked[at] = b'x');
    let run = |indexes: &[u8]| lance::run(&[&others, indexes].concat());
    assert_survives_mutations(run, &[checked, unchecked], 300);
}

#[test]
fn a_full_text_index_withstands_mutations() {
    let table = in_repository("integration-tests/fixtures/0.2.0/full-text.lance");
    let rows = ["_versions", "_deletions", "data"].map(|name| packed(&table, name)).concat();
    assert!(!lance::run(&rows), "the index is not read");
    let run = |index: &[u8]| lance::run(&[&rows, index].concat());
    assert_survives_mutations(run, &[packed(&table, "_indices")], 150);
}

#[test]
fn a_linked_table_withstands_mutations_of_its_manifest() {
    let fixture = in_repository("integration-tests/fixtures/0.2.0/linked");
    let table = fixture.join("t.lance");
    let files = [packed(&table, "_deletions"), packed(&table, "data"), packed(&fixture, "shards")];
    let path = format!("_versions/{}.manifest", u64::MAX - 5);
    let manifest = fs::read(table.join(&path)).unwrap();
    let run = |manifest: &[u8]| {
        lance::run(&[&files.concat(), lance::SEPARATOR, path.as_bytes(), b"\n", manifest].concat())
    };
    assert_survives_mutations(run, &[manifest], 300);
}

#[test]
fn an_iceberg_table_withstands_mutations() {
    assert_survives_mutations(iceberg::run, &[include_bytes!("../seeds/iceberg.bin").into()], 400);
}

#[test]
fn a_delta_table_withstands_mutations() {
    let file =
        |name: &str, content: &[u8]| [lance::SEPARATOR, name.as_bytes(), b"\n", content].concat();
    let stored = |path: &str| fs::read(in_repository(path)).unwrap();
    let commit =
        file(&format!("_delta_log/{:020}.json", 0), include_bytes!("../seeds/delta.jsonl"));
    let data = file("data/a.parquet", &stored("samples/planets.parquet"));
    let name = format!("_delta_log/{:020}.checkpoint.parquet", 10);
    let checkpoint = file(&name, &stored(&format!("{FIXTURES}/../0.2.0/events.delta/{name}")));
    assert_survives_mutations(delta::run, &[[data, commit].concat(), checkpoint], 600);
}

#[test]
fn ipc_withstands_mutations() {
    let planets = Dataset::open(in_repository("samples/planets.parquet")).unwrap();
    let mut writer = colfmt_ipc::Writer::stream(Vec::new(), planets.schema().unwrap()).unwrap();
    planets.scan().batches().unwrap().for_each(|batch| writer.write(&batch.unwrap()).unwrap());
    assert_survives_mutations(ipc::run, &[writer.finish().unwrap()], 500);
}

#[test]
fn codecs_withstand_mutations() {
    let compressed = snap::raw::Encoder::new().compress_vec(&b"to be or not ".repeat(9)).unwrap();
    let seeds: [&[u8]; 4] = [
        &[&[0; 4], &compressed[..]].concat(),
        // Levels and then indices: a packed group of eight, and a run of forty.
        b"\x02\x03\x30\0\x03\x1b\xe4\x50\x01",
        b"\x03\0\x30\0\x02\x03\x1b\xe4\x50\x01",
        // Nine integers that rise by one: a header, and a block of four empty miniblocks.
        b"\x06\x12\x09\0\x80\x01\x04\x09\x02\x02\0\0\0\0",
    ];
    assert_survives_mutations(codecs::run, &seeds.map(<[u8]>::to_vec), 2000);
}

#[test]
fn filters_withstand_mutations() {
    let seeds: Vec<_> = include_str!("../seeds/filters.txt").lines().map(Vec::from).collect();
    assert_survives_mutations(filter::run, &seeds, 2000);
}

#[test]
fn text_withstands_mutations() {
    let seeds = include_str!("../seeds/texts.txt").lines().flat_map(|line| {
        let text = line.replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t");
        let flagged = (0..16).map(|flags| [&[flags], text.as_bytes()].concat());
        let accepted: Vec<_> = flagged.filter(|input| text::run(input)).collect();
        assert!(!accepted.is_empty(), "{line}");
        accepted
    });
    assert_survives_mutations(text::run, &seeds.collect::<Vec<_>>(), 6000);
}

#[test]
fn variants_withstand_mutations() {
    let seeds = include_str!("../seeds/variants.txt").lines().flat_map(|text| {
        let variant = colfmt_variant::json::from_json(&vec![text].into()).unwrap();
        let [metadata, value] = [0, 1].map(|it| variant.column(it).as_binary::<i32>().value(0));
        [[&[0], text.as_bytes()].concat(), [&[metadata.len() as u8], metadata, value].concat()]
    });
    assert_survives_mutations(variant::run, &Vec::from_iter(seeds), 4000);
}

#[test]
fn a_shredded_file_withstands_mutations() {
    let path = in_repository("integration-tests/fixtures/0.2.0/variant.parquet");
    assert_survives_mutations(parquet::run, &[fs::read(path).unwrap()], 600);
}
