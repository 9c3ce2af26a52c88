//! Which values an upsert's source leaves out, in the columns that it has.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, StructArray};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder};
use foldhash::HashMap;

use colfmt_lance::Field;

/// Whether the field is a struct whose own fields can be given or left out one by one.
pub(super) fn has_members(field: &Field) -> bool {
    field.logical_type == "struct" && !field.is_blob()
}

/// A bit for each of the source's rows, by the id of each field that any of them leaves out.
#[derive(Default)]
pub(super) struct OmittedValues {
    by_field: HashMap<i32, BooleanBufferBuilder>,
    rows: usize,
}

impl OmittedValues {
    /// Notes the source's next rows, which are for these `columns` and may say what they have `given`.
    pub fn add(&mut self, columns: &[Field], batch: &RecordBatch, given: Option<&StructArray>) {
        let all = BooleanBuffer::new_set(batch.num_rows());
        self.add_members(columns, &StructArray::from(batch.clone()), given, &all);
        self.rows += batch.num_rows();
    }

    /// Only the rows `within` count: in the others, a struct around these is null or left out.
    fn add_members(
        &mut self,
        fields: &[Field],
        values: &StructArray,
        given: Option<&StructArray>,
        within: &BooleanBuffer,
    ) {
        let (values, given) = (by_name(Some(values)), by_name(given));
        let valid_within = |array: &dyn Array, within: &BooleanBuffer| match array.nulls() {
            Some(nulls) => within & nulls.inner(),
            None => within.clone(),
        };
        for field in fields {
            let Some(column) = values.get(&field.name) else {
                self.note(field.id, within);
                continue;
            };
            let marks = given.get(&field.name).copied();
            let present = marks.map_or(within.clone(), |marks| valid_within(marks, within));
            self.note(field.id, &(within ^ &present));
            if let Some(inner) = column.as_struct_opt()
                && has_members(field)
            {
                let marks = marks.and_then(|marks| marks.as_struct_opt());
                self.add_members(&field.children, inner, marks, &valid_within(inner, &present));
            }
        }
    }

    fn note(&mut self, id: i32, omitted: &BooleanBuffer) {
        if omitted.count_set_bits() > 0 {
            let bits = self.by_field.entry(id).or_insert_with(|| BooleanBufferBuilder::new(0));
            bits.resize(self.rows);
            bits.append_buffer(omitted);
        }
    }

    /// Whether any row leaves out `field`, or anything in it.
    pub fn touches(&self, field: &Field) -> bool {
        field.walk().any(|field| self.by_field.contains_key(&field.id))
    }

    /// Whether the source's `row` leaves out anything.
    pub fn any_in(&self, row: usize) -> bool {
        self.by_field.values().any(|bits| is_set(bits, row))
    }

    /// Which of the source's `rows` leave out that very field.
    pub fn of(&self, field: &Field, rows: &[usize]) -> BooleanBuffer {
        match self.by_field.get(&field.id) {
            Some(bits) => rows.iter().map(|&row| is_set(bits, row)).collect(),
            None => BooleanBuffer::new_unset(rows.len()),
        }
    }
}

fn by_name(rows: Option<&StructArray>) -> HashMap<&String, &ArrayRef> {
    let named = |rows| StructArray::fields(rows).iter().map(|it| it.name()).zip(rows.columns());
    rows.into_iter().flat_map(named).collect()
}

fn is_set(bits: &BooleanBufferBuilder, row: usize) -> bool {
    row < bits.len() && bits.get_bit(row)
}
