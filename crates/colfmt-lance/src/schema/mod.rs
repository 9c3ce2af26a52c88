//! A Lance schema: Arrow's fields, each with an id that outlives renames.

#[cfg(test)]
mod tests;
mod types;

use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField, Schema as ArrowSchema};
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::limits::{check_limit, check_nesting};
use foldhash::{HashMap, HashSet};

use super::proto::container::Metadata;
use super::{FieldMessage, FileVersion};

const EXTENSION_NAME: &str = "ARROW:extension:name";
const EXTENSION_METADATA: &str = "ARROW:extension:metadata";
const PRIMARY_KEY: &str = "lance-schema:unenforced-primary-key";
const PACKED: [&str; 2] = ["packed", "lance-encoding:packed"];
/// Lance's type strings have a place for this, but pylance appends only if that says `false`.
const ORDERED: &str = "colfmt:ordered";
const NO_PARENT: i32 = -1;

/// The top-level fields of a file or a table.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schema {
    /// In column order.
    pub fields: Vec<Field>,
    /// The schema's own metadata.
    pub metadata: Metadata,
}

/// A field with its descendants.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Unique within the schema.
    pub id: i32,
    /// Its name.
    pub name: String,
    /// The type string, such as `int32` or `list.struct`.
    pub logical_type: String,
    /// Whether it may hold nulls.
    pub nullable: bool,
    /// Its metadata.
    pub metadata: Metadata,
    /// A struct's fields, or the item of a list or a map.
    pub children: Vec<Field>,
    /// Its place in the primary key, where 0 means the order of ids.
    pub primary_key: Option<u32>,
    clustering_key_position: u32,
    legacy_encoding: i32,
    legacy_dictionary: Option<Vec<u8>>,
}

impl Schema {
    /// The schema for `arrow`, with ids from 0 on.
    pub fn from_arrow(arrow: &ArrowSchema) -> Result<Self> {
        let fields = convert_siblings(arrow.fields(), &mut 0)?;
        Ok(Self { fields, metadata: to_bytes(arrow.metadata().iter()) })
    }

    /// The types in which the columns are read, and in which the writer takes them.
    pub fn to_arrow(&self) -> ArrowSchema {
        let fields: Vec<_> = self.fields.iter().map(Field::to_arrow).collect();
        ArrowSchema::new(fields).with_metadata(to_text(&self.metadata))
    }

    /// Rebuilds the tree from a file's or a manifest's list.
    pub fn from_messages(
        messages: &[FieldMessage],
        metadata: Metadata,
        limits: &Limits,
    ) -> Result<Self> {
        check_tree(messages, limits)?;
        let mut children_by_parent: HashMap<i32, Vec<Field>> = HashMap::default();
        let take = |children_by_parent: &mut HashMap<i32, Vec<Field>>, id| {
            children_by_parent.remove(&id).unwrap_or_default().into_iter().rev().collect()
        };
        for message in messages.iter().rev() {
            let field = Field::from_message(message, take(&mut children_by_parent, message.id));
            children_by_parent.entry(message.parent_id).or_default().push(field);
        }
        Ok(Self { fields: take(&mut children_by_parent, NO_PARENT), metadata })
    }

    /// The fields as a file or a manifest lists them.
    pub fn to_messages(&self) -> Vec<FieldMessage> {
        let mut messages = Vec::new();
        self.fields.iter().for_each(|field| field.push_messages(NO_PARENT, &mut messages));
        messages
    }

    /// Every field, each before its children.
    pub fn walk(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().flat_map(Field::walk)
    }

    /// The field of each column, in a file of that version with just this schema.
    pub(super) fn column_owners(&self, version: FileVersion) -> Vec<&Field> {
        let (mut pending, mut owners): (Vec<_>, _) =
            (self.fields.iter().rev().collect(), Vec::new());
        while let Some(field) = pending.pop() {
            if field.owns_column() || version == FileVersion::V2_0 {
                owners.push(field);
            }
            if !field.owns_column() {
                pending.extend(field.children.iter().rev());
            }
        }
        owners
    }
}

impl Field {
    /// The field for `arrow`. It and its descendants take their ids from `next_id` on.
    pub fn from_arrow(arrow: &ArrowField, next_id: &mut i32) -> Result<Self> {
        let id = *next_id;
        *next_id = id.checked_add(1).ok_or_else(|| Error::invalid("no field id is left"))?;
        let mut metadata = to_bytes(arrow.metadata().iter());
        let (logical_type, children) = match arrow.extension_type_name() {
            Some("arrow.json") if arrow.data_type().is_string() => {
                metadata.insert(EXTENSION_NAME.to_owned(), b"lance.json".to_vec());
                ("json".to_owned(), Vec::new())
            }
            _ => convert_type(arrow, next_id)?,
        };
        if arrow.dict_is_ordered() == Some(true) && logical_type.starts_with("dict:") {
            metadata.insert(ORDERED.to_owned(), b"true".to_vec());
        }
        let position = arrow.metadata().get(&format!("{PRIMARY_KEY}:position"));
        let mut field = Self::from_message(&FieldMessage::default(), children);
        (field.id, field.name, field.nullable) = (id, arrow.name().clone(), arrow.is_nullable());
        (field.logical_type, field.metadata) = (logical_type, metadata);
        field.primary_key = (position.and_then(|text| text.parse().ok()))
            .or(field.has_flag(PRIMARY_KEY).then_some(0));
        field.fixed_lists_to_lists(false);
        Ok(field)
    }

    /// The Arrow field. A type that is not known here shows as `Null`, and cannot be read.
    pub fn to_arrow(&self) -> ArrowField {
        let mut metadata = to_text(&self.metadata);
        if self.is_json() {
            metadata.insert(EXTENSION_NAME.to_owned(), "arrow.json".to_owned());
        }
        let data_type = self.data_type().unwrap_or(DataType::Null);
        let is_ordered = metadata.remove(ORDERED).is_some();
        let field = ArrowField::new(&self.name, data_type, self.nullable);
        field.with_dict_is_ordered(is_ordered).with_metadata(metadata)
    }

    /// This field and its descendants, each before its children.
    pub fn walk(&self) -> impl Iterator<Item = &Field> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            pending.pop().inspect(|field| pending.extend(field.children.iter().rev()))
        })
    }

    /// Whether its values lie outside the pages, and can be read lazily.
    pub fn is_blob(&self) -> bool {
        self.metadata.contains_key("lance-encoding:blob")
            || self.metadata.get(EXTENSION_NAME).is_some_and(|name| name == b"lance.blob.v2")
    }

    /// Whether it is a struct whose fields are stored together, row by row.
    pub fn is_packed(&self) -> bool {
        self.logical_type == "struct" && PACKED.iter().any(|key| self.has_flag(key))
    }

    /// Takes back the request to store its fields together.
    pub fn unpack(&mut self) {
        self.metadata.retain(|key, _| !PACKED.contains(&key.as_str()));
    }

    /// Whether it has exactly one column, and no descendant has any, from version 2.1 on.
    pub fn owns_column(&self) -> bool {
        self.children.is_empty() || self.is_blob() || self.is_packed()
    }

    pub(super) fn is_json(&self) -> bool {
        self.logical_type == "json"
    }

    pub(super) fn known_type(&self) -> Result<DataType> {
        let unknown = format_args!("colfmt does not know the Lance type {:?}", self.logical_type);
        self.data_type().ok_or_else(|| Error::unsupported(unknown))
    }

    fn is_variable_list(&self) -> bool {
        ["list", "large_list", "map"].iter().any(|kind| self.logical_type.starts_with(kind))
    }

    /// Lance's levels cannot say a fixed-size list of structs that is in a list or has one in it,
    /// so such a field becomes a list too.
    fn fixed_lists_to_lists(&mut self, in_list: bool) {
        if self.logical_type.starts_with("fixed_size_list:struct:")
            && (in_list || self.walk().any(Self::is_variable_list))
        {
            self.logical_type = "list.struct".to_owned();
        }
        let in_list = in_list || self.is_variable_list();
        self.children.iter_mut().for_each(|child| child.fixed_lists_to_lists(in_list));
    }

    fn data_type(&self) -> Option<DataType> {
        let text = self.logical_type.as_str();
        let item = || match &self.children[..] {
            [item] => Some(Arc::new(item.to_arrow())),
            _ => None,
        };
        match text {
            // In a data file's own schema, pylance leaves these fields out.
            "struct" if self.is_blob() && self.children.is_empty() => {
                let parts = [("data", DataType::LargeBinary), ("uri", DataType::Utf8)];
                let parts = parts.map(|(name, data_type)| ArrowField::new(name, data_type, true));
                Some(DataType::Struct(parts.into_iter().collect()))
            }
            "struct" => Some(DataType::Struct(self.children.iter().map(Self::to_arrow).collect())),
            "list" | "list.struct" => item().map(DataType::List),
            "large_list" | "large_list.struct" => item().map(DataType::LargeList),
            "map" => item().filter(|item| is_entry(item)).map(|item| DataType::Map(item, false)),
            _ if !self.children.is_empty() => {
                let size = text.strip_prefix("fixed_size_list:struct:")?.parse().ok();
                Some(DataType::FixedSizeList(item()?, size.filter(|&size| size > 0)?))
            }
            "json" => Some(DataType::Utf8),
            "blob" => Some(DataType::LargeBinary),
            _ => types::parse(text),
        }
    }

    fn has_flag(&self, key: &str) -> bool {
        let is = |word: &str| {
            self.metadata.get(key).is_some_and(|value| value.eq_ignore_ascii_case(word.as_bytes()))
        };
        ["true", "1", "yes", "on", "y"].into_iter().any(is)
    }

    fn from_message(message: &FieldMessage, children: Vec<Self>) -> Self {
        let mut metadata = message.metadata.clone();
        if !message.extension_name.is_empty() {
            metadata.insert(EXTENSION_NAME.to_owned(), message.extension_name.clone().into());
        }
        let position = message.primary_key_position;
        Self {
            id: message.id,
            name: message.name.clone(),
            logical_type: message.logical_type.clone(),
            nullable: message.nullable,
            metadata,
            children,
            primary_key: (message.primary_key || position > 0).then_some(position),
            clustering_key_position: message.clustering_key_position,
            legacy_encoding: message.legacy_encoding,
            legacy_dictionary: message.legacy_dictionary.clone(),
        }
    }

    fn push_messages(&self, parent_id: i32, messages: &mut Vec<FieldMessage>) {
        let extension = self.metadata.get(EXTENSION_NAME).map(|name| String::from_utf8_lossy(name));
        messages.push(FieldMessage {
            name: self.name.clone(),
            id: self.id,
            parent_id,
            logical_type: self.logical_type.clone(),
            nullable: self.nullable,
            legacy_encoding: self.legacy_encoding,
            legacy_dictionary: self.legacy_dictionary.clone(),
            extension_name: extension.unwrap_or_default().into_owned(),
            metadata: self.metadata.clone(),
            primary_key: self.primary_key.is_some(),
            primary_key_position: self.primary_key.unwrap_or(0),
            clustering_key_position: self.clustering_key_position,
        });
        self.children.iter().for_each(|child| child.push_messages(self.id, messages));
    }
}

/// Checks that the fields make a tree, with each parent before its children.
fn check_tree(messages: &[FieldMessage], limits: &Limits) -> Result<()> {
    // By id: the field's depth, and the length of its path, which a reader spells out.
    let mut known = HashMap::default();
    let mut all_paths = 0_usize;
    for FieldMessage { id, parent_id, name, .. } in messages {
        let parent = if *parent_id == NO_PARENT { Some(&(0, 0)) } else { known.get(parent_id) };
        let Some((depth, path)) = parent.map(|(depth, path)| (depth + 1, path + name.len())) else {
            return Err(Error::corrupt(format_args!("the field {name:?} has no parent")));
        };
        check_nesting(depth, limits.nesting_depth)?;
        all_paths = all_paths.saturating_add(path);
        let fresh = *id >= 0 && known.insert(*id, (depth, path)).is_none();
        ensure!(fresh, "the field {name:?} has the id {id}, which is negative or taken");
    }
    let what = "the size of the columns' paths";
    Ok(check_limit(what, all_paths, "footer_bytes", limits.footer_bytes)?)
}

/// Whether Arrow accepts it as the item of a map.
fn is_entry(item: &ArrowField) -> bool {
    let DataType::Struct(pair) = item.data_type() else { return false };
    !item.is_nullable() && pair.len() == 2 && !pair[0].is_nullable()
}

fn convert_siblings(arrow: &[Arc<ArrowField>], next_id: &mut i32) -> Result<Vec<Field>> {
    let mut names = HashSet::default();
    let convert = |field: &'_ Arc<ArrowField>| {
        if !names.insert(field.name().clone()) {
            let cause = format_args!("Lance cannot store two fields named {:?}", field.name());
            return Err(Error::invalid(cause));
        }
        Field::from_arrow(field, next_id)
    };
    arrow.iter().map(convert).collect()
}

/// The type string and the children.
fn convert_type(arrow: &ArrowField, next_id: &mut i32) -> Result<(String, Vec<Field>)> {
    use std::slice::from_ref;
    let of_structs = |item: &ArrowField| matches!(item.data_type(), DataType::Struct(_));
    let list = |kind, item| format!("{kind}{}", if of_structs(item) { ".struct" } else { "" });
    let (name, children) = match arrow.data_type() {
        DataType::Struct(fields) => ("struct".to_owned(), &fields[..]),
        DataType::List(item) | DataType::ListView(item) => (list("list", item), from_ref(item)),
        DataType::LargeList(item) | DataType::LargeListView(item) => {
            (list("large_list", item), from_ref(item))
        }
        DataType::Map(item, _) if is_entry(item) => ("map".to_owned(), from_ref(item)),
        DataType::FixedSizeList(item, size @ 1..) if of_structs(item) => {
            (format!("fixed_size_list:struct:{size}"), from_ref(item))
        }
        other => match (types::name(other), other) {
            (Some(name), _) => (name, &[][..]),
            // Lance's own fixed-size lists hold only structs and values of a fixed width.
            (None, DataType::FixedSizeList(item, _)) => (list("list", item), from_ref(item)),
            (None, _) => {
                let cause = format_args!("Lance cannot store the type {other}");
                return Err(Error::unsupported(cause).with_column(arrow.name()));
            }
        },
    };
    Ok((name, convert_siblings(children, next_id)?))
}

fn to_bytes<'a>(text: impl Iterator<Item = (&'a String, &'a String)>) -> Metadata {
    text.map(|(key, value)| (key.clone(), value.clone().into_bytes())).collect()
}

fn to_text(metadata: &Metadata) -> std::collections::HashMap<String, String> {
    let text = |value| String::from_utf8_lossy(value).into_owned();
    metadata.iter().map(|(key, value)| (key.clone(), text(value))).collect()
}
