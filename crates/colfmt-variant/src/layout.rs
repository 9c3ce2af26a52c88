//! Chooses what to shred, from a sample of a column.
//!
//! Each path gets the type that most of its values have. The rest stay encoded, so no choice is wrong.

use std::collections::{BTreeMap, HashMap};

use arrow_array::{Array, StructArray};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Fields};
use colfmt_common::Result;

use crate::decode::{Metadata, Value};
use crate::field::{METADATA, TYPED_VALUE, VALUE, storage};
use crate::scalar::Kind;
use crate::unshred::{bytes_at, bytes_of};

/// Keys that are shredded in one column. Each costs two Parquet columns.
const MAX_KEYS: usize = 256;
/// Objects and arrays around a shredded value. Each takes two or three levels of the schema.
const MAX_SHREDDED_DEPTH: usize = 8;
/// A key is shredded if one object in so many has it.
const MAX_RARITY: usize = 20;
/// Keys that are counted. Objects that map ids to values have no end of them.
const MAX_COUNTED_KEYS: usize = 1000;
const MAX_KEY_BYTES: usize = 256;

/// What the values at one path are.
#[derive(Default)]
struct Counts {
    /// Where widths differ, the kind is the widest.
    scalars: Vec<(Kind, usize)>,
    objects: usize,
    members: BTreeMap<String, Counts>,
    arrays: usize,
    items: Option<Box<Counts>>,
}

enum Choice<'a> {
    Scalar(Kind),
    Object,
    Array(&'a Counts),
}

impl Counts {
    fn add(&mut self, bytes: &[u8], metadata: &Metadata, depth: usize) -> Result<()> {
        match Value::parse(bytes)? {
            Value::Scalar(scalar) => scalar.kind().into_iter().for_each(|it| self.add_scalar(it)),
            _ if depth == MAX_SHREDDED_DEPTH => {}
            Value::Object(object) => {
                self.objects += 1;
                for member in object.members() {
                    let (id, value) = member?;
                    let name = metadata.name(id)?;
                    if self.members.len() < MAX_COUNTED_KEYS
                        && (1..=MAX_KEY_BYTES).contains(&name.len())
                        && !self.members.contains_key(name)
                    {
                        self.members.insert(name.to_owned(), Self::default());
                    }
                    if let Some(counts) = self.members.get_mut(name) {
                        counts.add(value, metadata, depth + 1)?;
                    }
                }
            }
            Value::Array(array) => {
                self.arrays += 1;
                for item in array.items() {
                    self.items.get_or_insert_default().add(item?, metadata, depth + 1)?;
                }
            }
        }
        Ok(())
    }

    fn add_scalar(&mut self, kind: Kind) {
        match self.scalars.iter_mut().find(|(seen, _)| seen.widest() == kind.widest()) {
            Some((seen, count)) => {
                *seen = if *seen == kind { kind } else { kind.widest() };
                *count += 1;
            }
            None => self.scalars.push((kind, 1)),
        }
    }

    /// What most values are, and how many.
    fn choice(&self) -> Option<(Choice<'_>, usize)> {
        let scalars = self.scalars.iter().map(|&(kind, count)| (Choice::Scalar(kind), count));
        let objects = (self.objects > 0).then_some((Choice::Object, self.objects));
        let arrays = self.items.as_deref().map(|items| (Choice::Array(items), self.arrays));
        scalars.chain(objects).chain(arrays).max_by_key(|(_, count)| *count)
    }

    /// The keys that are worth shredding, each with its count.
    fn common_members(&self) -> impl Iterator<Item = (&String, &Counts, usize)> {
        let counted = self.members.iter().filter_map(|(name, it)| Some((name, it, it.choice()?.1)));
        let common: Vec<_> = counted.filter(|it| it.2 * MAX_RARITY >= self.objects).collect();
        // Many engines take names that differ only in case for one column. Such keys stay encoded.
        let mut spellings = HashMap::<_, usize>::new();
        common.iter().for_each(|it| *spellings.entry(it.0.to_lowercase()).or_default() += 1);
        common.into_iter().filter(move |it| spellings[&it.0.to_lowercase()] == 1)
    }

    /// Adds the count of each key that is worth shredding. None is above `most`, its parent's.
    fn list_keys(&self, most: usize, counts: &mut Vec<usize>) {
        match self.choice() {
            Some((Choice::Object, _)) => self.common_members().for_each(|(_, member, count)| {
                counts.push(count.min(most));
                member.list_keys(count.min(most), counts);
            }),
            Some((Choice::Array(items), _)) => items.list_keys(most, counts),
            _ => {}
        }
    }

    fn typed_value(&self, most: usize, budget: &mut Budget) -> Option<Field> {
        let field = |data_type| Field::new(TYPED_VALUE, data_type, true);
        let group = |name: &str, typed| Field::new_struct(name, vec![value_field(), typed], false);
        match self.choice()?.0 {
            Choice::Scalar(Kind::Uuid) => Some(field(Kind::Uuid.data_type()).with_metadata([
                (EXTENSION_TYPE_NAME_KEY, "arrow.uuid"),
                (EXTENSION_TYPE_METADATA_KEY, ""),
            ])),
            Choice::Scalar(kind) => Some(field(kind.data_type())),
            Choice::Array(items) => {
                let element = group("element", items.typed_value(most, budget)?);
                Some(field(DataType::List(element.into())))
            }
            Choice::Object => {
                let members = self.common_members().filter_map(|(name, member, count)| {
                    let count = count.min(most);
                    budget.take(count)?;
                    Some(group(name, member.typed_value(count, budget)?))
                });
                let members: Fields = members.collect();
                (!members.is_empty()).then(|| field(DataType::Struct(members)))
            }
        }
    }
}

/// Admits the most common keys.
struct Budget {
    /// Keys with a higher count are all admitted, and of those with this count as many as `ties`.
    count: usize,
    ties: usize,
}

impl Budget {
    fn take(&mut self, count: usize) -> Option<()> {
        if count == self.count {
            self.ties = self.ties.checked_sub(1)?;
        }
        (count >= self.count).then_some(())
    }
}

fn value_field() -> Field {
    Field::new(VALUE, DataType::Binary, true)
}

/// The fields in which to store Variants that are like the `sample`, which is not shredded.
pub fn choose_layout(sample: &[StructArray]) -> Result<Fields> {
    let mut counts = Counts::default();
    for array in sample {
        let metadata = bytes_of(array, METADATA)?;
        let values = bytes_of(array, VALUE)?;
        for row in (0..array.len()).filter(|&row| array.is_valid(row)) {
            let bytes = |array| bytes_at(array, row).unwrap_or_default();
            let metadata = Metadata::parse(bytes(metadata.as_ref()))?;
            counts.add(bytes(values.as_ref()), &metadata, 0)?;
        }
    }
    let mut keys = Vec::new();
    counts.list_keys(usize::MAX, &mut keys);
    keys.sort_unstable_by(|a, b| b.cmp(a));
    keys.truncate(MAX_KEYS);
    let count = keys.last().copied().unwrap_or(0);
    let mut budget = Budget { count, ties: keys.iter().filter(|&&its| its == count).count() };
    Ok(match counts.typed_value(usize::MAX, &mut budget) {
        Some(typed) => vec![Field::clone(&storage()[0]), value_field(), typed].into(),
        None => storage(),
    })
}
