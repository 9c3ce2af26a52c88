//! What a query means, for each kind of column and of language.

use arrow_array::builder::{LargeListBuilder, StringBuilder};
use arrow_array::types::Int8Type;

use super::*;

/// What `ask` finds among `texts`, by id. It is the same by scanning and through an index.
#[track_caller]
fn find_in(texts: ArrayRef, tokenizer: &str, query: &str, mode: Match) -> Vec<i64> {
    let tokenizer: Tokenizer = tokenizer.parse().unwrap();
    let (_folder, table) = table(with_ids(0, texts));
    let search = || table.dataset().unwrap().search_text("text", query).matching(mode);
    let scanned = found(search().tokenizer(tokenizer.clone()));
    table.create_index("text", full_text().tokenizer(tokenizer)).unwrap();
    assert!(search().explain().unwrap().contains("through the index text_idx, and 0 rows"));
    assert_eq!(found(search()), scanned);
    let mut ids: Vec<_> = scanned.into_iter().map(|(id, _)| id).collect();
    ids.sort_unstable();
    ids
}

#[track_caller]
fn find(texts: &[&str], tokenizer: &str, query: &str, mode: Match) -> Vec<i64> {
    find_in(Arc::new(StringArray::from(texts.to_vec())), tokenizer, query, mode)
}

#[test]
fn case_accents_and_endings_do_not_matter() {
    let texts = ["Running CAFÉS", "a cafe", "runs", "runner"];
    assert_eq!(find(&texts, "simple", "Café", Match::Any), [0, 1]);
    assert_eq!(find(&texts, "simple", "run", Match::Any), [0, 2]);
    assert_eq!(find(&texts, r#"{"stem": false}"#, "runs", Match::Any), [2]);
    assert_eq!(find(&["Häuser", "Hose"], r#"{"language": "German"}"#, "Haus", Match::Any), [0]);
}

#[test]
fn no_character_of_a_query_is_an_operator() {
    let texts = ["owl fern", "fern moss owl", "owl", "moss"];
    for query in ["\"owl fern\"", "owl AND fern", "+owl -fern", "owl* (fern~2", "text:owl\0fern\\"]
    {
        assert_eq!(find(&texts, "simple", query, Match::Any), [0, 1, 2], "{query}");
    }
    for query in ["", " ", "the", "*"] {
        MODES.iter().for_each(|&mode| assert!(find(&texts, "simple", query, mode).is_empty()));
    }
}

#[test]
fn a_stop_word_in_a_phrase_stands_for_one_word() {
    let texts = ["Bank of England", "bank in England", "bank England", "England's bank"];
    assert_eq!(find(&texts, "simple", "the bank of England", Match::Phrase), [0, 1]);
    let keeping = r#"{"remove_stop_words": false}"#;
    assert_eq!(find(&texts, keeping, "bank of England", Match::Phrase), [0]);
}

#[test]
fn chinese_and_japanese_are_cut_by_a_dictionary() {
    let texts = [
        "我们在北京大学学习数据库",
        "今天的天气非常好",
        "東京の天気は晴れです",
        "京都で寿司を食べました",
    ];
    assert_eq!(find(&texts, "icu", "北京", Match::Any), [0]);
    assert_eq!(find(&texts, "icu", "天气", Match::Any), [1]);
    assert_eq!(find(&texts, "icu", "東京の天気", Match::All), [2]);
    assert_eq!(find(&texts, "icu", "寿司", Match::Any), [3]);
}

#[test]
fn n_grams_find_korean_words_whatever_their_particles() {
    let texts =
        ["서울에서 데이터를 저장합니다", "데이터베이스", "이터널 데이", "부산은 서울보다 따뜻하다"];
    let pairs = r#"{"base_tokenizer": "ngram", "min_ngram_length": 1, "max_ngram_length": 2}"#;
    assert_eq!(find(&texts, pairs, "서울", Match::Phrase), [0, 3]);
    assert_eq!(find(&texts, pairs, "데이터", Match::All), [0, 1, 2]);
    assert_eq!(find(&texts, pairs, "데이터", Match::Phrase), [0, 1]);
}

#[test]
fn an_identifier_is_found_by_its_parts() {
    let texts = ["getUserName()", "get_user_name", "user.getName()"];
    let code = r#"{"base_tokenizer": "code", "split_identifiers": true}"#;
    assert_eq!(find(&texts, code, "getUserName", Match::Phrase), [0, 1]);
    assert_eq!(find(&texts, "code", "getUserName", Match::Any), [0]);
}

#[test]
fn every_layout_of_strings_is_text() {
    let texts = [Some("an owl"), None, Some("moss"), Some("")];
    let mut lists = LargeListBuilder::new(StringBuilder::new());
    lists.extend([
        Some(vec![Some("an"), None, Some("owl")]),
        None,
        Some(vec![Some("moss")]),
        Some(vec![]),
    ]);
    let columns: [ArrayRef; 4] = [
        Arc::new(LargeStringArray::from_iter(texts)),
        Arc::new(StringViewArray::from_iter(texts)),
        Arc::new(DictionaryArray::<Int8Type>::from_iter(texts)),
        Arc::new(lists.finish()),
    ];
    for column in columns {
        assert_eq!(find_in(column, "simple", "owls", Match::Any), [0]);
    }
    assert!(find_in(Arc::new(StringArray::new_null(3)), "simple", "owl", Match::Any).is_empty());
}

#[test]
fn a_row_has_the_score_of_its_best_column() {
    let titles = Arc::new(StringArray::from_iter((1000..1200).map(text))) as ArrayRef;
    let inner = StructArray::try_from(vec![("title", titles)]).unwrap();
    let base = rows(0..200);
    let columns =
        [("id", base["id"].clone()), ("text", base["text"].clone()), ("meta", Arc::new(inner))];
    let (_folder, table) = table(RecordBatch::try_from_iter(columns).unwrap());
    table.create_index("meta.title", full_text()).unwrap();
    let mut expected = model(&Vec::from_iter(0..200), "owl fern", Match::Any);
    let titles = model(&Vec::from_iter(1000..1200), "owl fern", Match::Any);
    expected.extend(titles.into_iter().map(|(id, score)| (id - 1000, score)));
    expected.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    expected.dedup_by_key(|row| row.0);
    let search = table.dataset().unwrap().search_text("text", "owl fern").also_in("meta.title");
    assert_best(&found(search.k(30)), expected, 30);
}

#[test]
fn files_of_any_format_are_scanned() {
    let folder = tempdir().unwrap();
    let mut expected = model(&Vec::from_iter(0..300), "yak moss", Match::Any);
    expected.retain(|&(id, _)| id > 100);
    for name in ["t.parquet", "t.csv", "t.jsonl", "t.arrow"] {
        let path = folder.path().join(name);
        let rows = rows(0..300);
        let mut writer = colfmt::Writer::create(&path, rows.schema(), Default::default()).unwrap();
        writer.write(&rows).unwrap();
        writer.finish().unwrap();
        let dataset = Dataset::open(path).unwrap();
        let search = dataset.search_text("text", "yak moss").filter(col("id").gt(100));
        assert_best(&found(search), expected.clone(), 10);
        assert!(found(dataset.search_text("text", "absent")).is_empty());
    }
}

#[test]
fn the_filter_goes_through_an_index_of_its_own() {
    let (_folder, table) = table(rows(0..3000));
    table.create_index("text", full_text()).unwrap();
    table.create_index("id", IndexOptions::new().index_type(IndexType::BTree)).unwrap();
    let search = table.dataset().unwrap().search_text("text", "w6 w9").filter(col("id").eq(9));
    let explained = search.explain().unwrap();
    assert!(explained.contains("index text_idx") && explained.contains("index id_idx"));
    assert_eq!(ids(search), [9]);
}

#[test]
fn wrong_settings_are_refused() {
    let (_folder, table) = table(rows(0..9));
    let dataset = table.dataset().unwrap();
    let search = dataset.search_text("text", "owl");
    let invalid =
        |search: Search, cause| assert_refused(search.run(), ErrorKind::InvalidInput, cause);
    invalid(dataset.search_text("id", "owl"), "text is strings or lists of them, not Int64");
    invalid(search.clone().k(0), "at least 1");
    invalid(search.clone().probes(1), "for a search by a vector");
    invalid(search.clone().weight(0.5), "both a vector and text");
    let klingon = r#"{"language": "Klingon"}"#.parse().unwrap();
    invalid(search.tokenizer(klingon), "`Klingon`, expected one of `Arabic`");
    assert_refused(
        r#"{"stemming": 1}"#.parse::<Tokenizer>(),
        ErrorKind::InvalidInput,
        "no setting",
    );
    assert_refused(r#"{"stem": 1}"#.parse::<Tokenizer>(), ErrorKind::InvalidInput, "'s stem");
    let create = |options| table.create_index("text", options);
    let jieba = full_text().tokenizer(Tokenizer::new("jieba/default"));
    assert_refused(create(jieba), ErrorKind::Unsupported, "\"jieba/default\"");
    let n_grams = full_text().tokenizer(Tokenizer::new("ngram")).positions(true);
    assert_refused(create(n_grams), ErrorKind::InvalidInput, "no positions");
    assert_refused(
        create(IndexOptions::new().positions(true)),
        ErrorKind::InvalidInput,
        "no positions",
    );
}
