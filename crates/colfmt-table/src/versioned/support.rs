//! Which tables colfmt can read, and which it can write without losing part of a manifest.

use colfmt_common::{Error, Result};
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

pub(super) const DELETIONS: u64 = 1 << 0;
pub(super) const STABLE_ROW_IDS: u64 = 1 << 1;
pub(super) const CONFIG: u64 = 1 << 3;
pub(super) const BASE_PATHS: u64 = 1 << 4;
pub(super) const MIXED_FILE_VERSIONS: u64 = 1 << 8;
pub(super) const SPILLED_ROW_IDS: u64 = 1 << 11;
pub(super) const UNIQUE_FIELD_IDS: u64 = 1 << 15;
pub(super) const ADDRESS_INDEXES: u64 = 1 << 18;
pub(super) const INLINE_DELETIONS: u64 = 1 << 19;
/// colfmt's own. Lance hands its flags out from the lowest bit up.
pub(super) const LINKED_FILES: u64 = 1 << 62;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Access {
    None,
    Read,
    Write,
}

/// What each bit of a manifest's flags stands for, and what colfmt can do under it.
const FEATURES: [(&str, Access); 20] = [
    ("deletion files", Access::Write),
    ("stable row ids", Access::Write),
    ("version 2 files", Access::Write),
    ("table config", Access::Write),
    ("base paths", Access::Write),
    ("no transaction files", Access::Write),
    ("data overlays", Access::None),
    ("covering indexes", Access::Read),
    ("mixed file versions", Access::Write),
    ("fragment reuse with stable row ids", Access::Read),
    ("tagged fragment reuse", Access::Read),
    ("row lineage in data files", Access::Read),
    ("a fragment tree", Access::None),
    ("independent covering fields", Access::Read),
    ("managed blobs", Access::None),
    ("field ids that are never reused", Access::Write),
    ("zone statistics in data files", Access::None),
    ("clustering", Access::Read),
    ("indexes of addresses beside stable row ids", Access::Write),
    ("inline deletions", Access::Write),
];

/// Refuses the first of `flags` under which colfmt lacks the `wanted` access.
pub(super) fn check_flags(flags: u64, wanted: Access) -> Result<()> {
    for bit in (0..u64::BITS as usize).filter(|bit| (flags & !LINKED_FILES) >> bit & 1 == 1) {
        let (name, access) = FEATURES.get(bit).unwrap_or(&("an unknown feature", Access::None));
        if *access < wanted {
            let verb = if wanted == Access::Write { "write" } else { "read" };
            let cause = format!("colfmt cannot {verb} a table that uses {name} (flag bit {bit})");
            return Err(Error::unsupported(cause));
        }
    }
    Ok(())
}

/// The fields of a message that a commit either keeps, or is right to set anew.
pub(super) struct KnownMessage {
    name: &'static str,
    plain: &'static [u32],
    nested: &'static [(u32, &'static KnownMessage)],
}

pub(super) const MANIFEST: KnownMessage = KnownMessage {
    name: "the manifest",
    // 4 and 8 belong to one version alone.
    plain: &[3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 16, 19, 20, 21, 23, 24],
    nested: &[
        (1, &KnownMessage::flat("a column", &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 13, 15])),
        (2, &FRAGMENT),
        (15, &KnownMessage::flat("the data format", &[1, 2])),
        (18, &KnownMessage::flat("a base path", &[1, 2, 3, 4])),
        (1000, &LINK),
    ],
};

const FRAGMENT: KnownMessage = KnownMessage {
    name: "a fragment",
    plain: &[1, 4, 5, 7, 9],
    nested: &[
        (2, &KnownMessage::flat("a data file", &[1, 2, 3, 4, 5, 6, 7])),
        (3, &KnownMessage::flat("a deletion file", &[1, 2, 3, 4, 7, 8])),
        (1000, &KnownMessage::flat("a linked file", &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11])),
    ],
};

const LINK: KnownMessage = KnownMessage {
    name: "the link",
    plain: &[2, 5, 6, 7, 8, 9, 10],
    nested: &[
        (1, &KnownMessage::flat("a source", &[1, 2])),
        (3, &KnownMessage::flat("a source's column", &[1, 2, 3, 4, 5, 6, 7, 8, 9])),
        (4, &KnownMessage::flat("a released file", &[1, 2, 3, 4, 5])),
    ],
};

pub(super) const INDEX_SECTION: KnownMessage =
    KnownMessage { name: "the list of indexes", plain: &[], nested: &[(1, &INDEX)] };

const INDEX: KnownMessage = KnownMessage {
    name: "an index",
    plain: &[1, 2, 3, 4, 5, 6, 7, 8, 9],
    nested: &[(10, &KnownMessage::flat("an index file", &[1, 2]))],
};

impl KnownMessage {
    const fn flat(name: &'static str, plain: &'static [u32]) -> Self {
        Self { name, plain, nested: &[] }
    }

    /// Refuses a `message` that has any other field.
    pub fn check(&self, mut message: &[u8]) -> Result<()> {
        while !message.is_empty() {
            let (number, wire_type) = decode_key(&mut message).map_err(Error::corrupt)?;
            let mut value = message;
            skip_field(wire_type, number, &mut message, DecodeContext::default())
                .map_err(Error::corrupt)?;
            value = &value[..value.len() - message.len()];
            match self.nested.iter().find(|(nested, _)| *nested == number) {
                Some((_, inner)) if wire_type == WireType::LengthDelimited => {
                    decode_varint(&mut value).map_err(Error::corrupt)?;
                    inner.check(value)?;
                }
                _ if self.plain.contains(&number) => {}
                _ => {
                    return Err(Error::unsupported(format_args!(
                        "{} has a field (number {number}) that colfmt does not know, and that a \
                         write would lose",
                        self.name
                    )));
                }
            }
        }
        Ok(())
    }
}
