//! An encoded Variant, or JSON.
//!
//! ```text
//! input   0 | JSON
//!         the length of the metadata (u8) | metadata | value
//! ```
//!
//! What prints must print as JSON, and the same once it has been shredded and put together again.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, StringViewArray, StructArray};
use colfmt::Result;
use colfmt_variant::{Found, Nested, Step, choose_layout, json, shred, storage, unshred};

/// Whether it is a value.
pub fn run(input: &[u8]) -> bool {
    let variant = match input {
        [] => None,
        [0, text @ ..] => str::from_utf8(text).ok().and_then(from_text),
        [length, rest @ ..] => rest.split_at_checked(usize::from(*length)).map(|(names, value)| {
            let parts = [names, value].map(|it| Arc::new(BinaryArray::from(vec![it])) as ArrayRef);
            StructArray::new(storage(), parts.to_vec(), None)
        }),
    };
    variant.is_some_and(|variant| check(&variant).is_ok())
}

fn paths() -> [Vec<Step>; 4] {
    let key = || Step::Key("a".into());
    [vec![], vec![key()], vec![key(), Step::Index(-1)], vec![Step::Index(1), key()]]
}

fn from_text(text: &str) -> Option<StructArray> {
    let texts = StringViewArray::from(vec![text]);
    let variant = json::from_json(&texts).ok();
    assert!(variant.is_none() || json::is_json(text));
    for steps in paths() {
        let found = json::extract(&texts, &steps);
        let typed = json::by_type(&texts, &steps, Nested::Opaque);
        assert!(variant.is_none() || found.is_ok() && typed.is_ok());
    }
    variant
}

fn print(variant: &StructArray, steps: &[Step]) -> Result<StringViewArray> {
    let variant: ArrayRef = Arc::new(variant.clone());
    let found = Found::new(&variant, steps)?;
    found.by_type(Nested::Json)?;
    found.to_json()
}

fn check(variant: &StructArray) -> Result<()> {
    let layout = choose_layout(std::slice::from_ref(variant));
    let shredded = layout.and_then(|layout| match layout == storage() {
        true => Ok(variant.clone()),
        false => shred(variant, &layout),
    });
    paths().iter().for_each(|steps| drop(print(variant, steps)));
    assert!(print(variant, &[])?.iter().flatten().all(json::is_json));
    // A copy has its keys sorted, and none twice.
    let copy =
        |variant: &StructArray| Found::new(&(Arc::new(variant.clone()) as _), &[])?.to_variants();
    let expected = print(&copy(variant)?, &[]).unwrap();
    let whole = unshred(&shredded?, usize::MAX)?;
    assert_eq!(print(&copy(&whole).unwrap(), &[]).unwrap(), expected);
    Ok(())
}
