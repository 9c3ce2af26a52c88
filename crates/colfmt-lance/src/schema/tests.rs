use arrow_schema::TimeUnit;

use super::*;

fn nested() -> ArrowSchema {
    let point =
        ArrowField::new_struct("item", vec![ArrowField::new("x", DataType::Int8, false)], true);
    let zoned = DataType::Timestamp(TimeUnit::Second, Some("+05:30".into()));
    ArrowSchema::new(vec![
        ArrowField::new_list("points", point, true),
        ArrowField::new("at", zoned, true),
        ArrowField::new(
            "vector",
            DataType::new_fixed_size_list(DataType::Float32, 768, true),
            true,
        ),
        ArrowField::new_dictionary("tag", DataType::Int32, DataType::Utf8, true),
    ])
}

#[test]
fn fields_are_numbered_depth_first_and_survive_the_round_trip() {
    let messages = Schema::from_arrow(&nested()).unwrap().to_messages();
    let listed: Vec<_> = messages.iter().map(|m| (m.id, m.parent_id, &*m.logical_type)).collect();
    let expected = [
        (0, -1, "list.struct"),
        (1, 0, "struct"),
        (2, 1, "int8"),
        (3, -1, "timestamp:s:+05:30"),
        (4, -1, "fixed_size_list:float:768"),
        (5, -1, "dict:string:int32:false"),
    ];
    assert_eq!(listed, expected);
    let schema = Schema::from_messages(&messages, Metadata::new(), &Limits::default()).unwrap();
    assert_eq!(schema.to_arrow(), nested());
}

#[test]
fn a_field_list_that_is_no_tree_is_refused() {
    let damages: [fn(&mut FieldMessage); 3] = [|m| m.parent_id = 1, |m| m.id = 0, |m| m.id = -1];
    for damage in damages {
        let mut messages = Schema::from_arrow(&nested()).unwrap().to_messages();
        damage(&mut messages[1]);
        assert!(Schema::from_messages(&messages, Metadata::new(), &Limits::default()).is_err());
    }
}

#[test]
fn type_strings_that_arrow_would_reject_are_unknown() {
    for text in ["decimal:128:39:0", "fixed_size_binary:-1", "dict:string:float:false", "time32:ns"]
    {
        assert_eq!(types::parse(text), None, "{text}");
    }
}
