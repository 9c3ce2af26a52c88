//! Writes Thrift values. Unlike a reader, a writer must name each integer's declared width.

use crate::varint;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I32: u8 = 5;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const STRUCT: u8 = 12;

/// A value that can be a field of a struct or an element of a list.
pub(crate) trait Value {
    const WIRE_TYPE: u8;

    fn write(self, out: &mut Vec<u8>);
}

impl Value for u8 {
    const WIRE_TYPE: u8 = BYTE;

    fn write(self, out: &mut Vec<u8>) {
        out.push(self);
    }
}

impl Value for i16 {
    const WIRE_TYPE: u8 = I16;

    fn write(self, out: &mut Vec<u8>) {
        varint::write_signed(self.into(), out);
    }
}

impl Value for i32 {
    const WIRE_TYPE: u8 = I32;

    fn write(self, out: &mut Vec<u8>) {
        varint::write_signed(self.into(), out);
    }
}

impl Value for i64 {
    const WIRE_TYPE: u8 = I64;

    fn write(self, out: &mut Vec<u8>) {
        varint::write_signed(self, out);
    }
}

impl Value for f64 {
    const WIRE_TYPE: u8 = DOUBLE;

    fn write(self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }
}

impl Value for &[u8] {
    const WIRE_TYPE: u8 = BINARY;

    fn write(self, out: &mut Vec<u8>) {
        varint::write(self.len() as u64, out);
        out.extend_from_slice(self);
    }
}

/// The fields of a struct that is being written, in rising order of their ids.
pub(crate) struct StructWriter<'a> {
    out: &'a mut Vec<u8>,
    last_id: i16,
}

/// Appends a struct with the fields that `fill` gives it.
pub(crate) fn write_struct(out: &mut Vec<u8>, fill: impl FnOnce(&mut StructWriter)) {
    fill(&mut StructWriter { out, last_id: 0 });
    out.push(0);
}

impl StructWriter<'_> {
    pub fn value<V: Value>(&mut self, id: i16, value: V) {
        self.header(id, V::WIRE_TYPE);
        value.write(self.out);
    }

    pub fn optional<V: Value>(&mut self, id: i16, value: Option<V>) {
        if let Some(value) = value {
            self.value(id, value);
        }
    }

    pub fn flag(&mut self, id: i16, value: bool) {
        self.header(id, if value { TRUE } else { FALSE });
    }

    pub fn nested(&mut self, id: i16, fill: impl FnOnce(&mut StructWriter)) {
        self.header(id, STRUCT);
        write_struct(self.out, fill);
    }

    /// A struct without fields, which is how a union names a member that has no parameters.
    pub fn marker(&mut self, id: i16) {
        self.nested(id, |_| ());
    }

    pub fn values<V: Value>(&mut self, id: i16, values: impl ExactSizeIterator<Item = V>) {
        self.list_header(id, V::WIRE_TYPE, values.len());
        values.for_each(|value| value.write(self.out));
    }

    pub fn flags(&mut self, id: i16, values: &[bool]) {
        self.list_header(id, TRUE, values.len());
        self.out.extend(values.iter().map(|&value| if value { TRUE } else { FALSE }));
    }

    pub fn structs<T>(
        &mut self,
        id: i16,
        items: impl ExactSizeIterator<Item = T>,
        mut fill: impl FnMut(&mut StructWriter, T),
    ) {
        self.list_header(id, STRUCT, items.len());
        items.for_each(|item| write_struct(self.out, |fields| fill(fields, item)));
    }

    fn header(&mut self, id: i16, wire_type: u8) {
        match id - self.last_id {
            delta @ 1..=15 => self.out.push((delta as u8) << 4 | wire_type),
            _ => {
                self.out.push(wire_type);
                varint::write_signed(id.into(), self.out);
            }
        }
        self.last_id = id;
    }

    fn list_header(&mut self, id: i16, wire_type: u8, len: usize) {
        self.header(id, LIST);
        self.out.push((len.min(15) as u8) << 4 | wire_type);
        if len >= 15 {
            varint::write(len as u64, self.out);
        }
    }
}
