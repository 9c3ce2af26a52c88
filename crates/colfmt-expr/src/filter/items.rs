//! Tests that depend only on which items a list has, so that an index of items can answer them.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray};
use colfmt_common::Result;

use super::computed::Computed;
use crate::functions::cast::convert;
use crate::functions::compare::comparator;
use crate::typed::node::{ItemSearch, Node, TypedExpr};
use crate::typed::types::input_type;

/// `list_contains`, `list_has_any` or `list_has_all` of a column and a constant.
///
/// The items that it looks for are in groups, and a list passes if it has an item of each group.
pub struct ItemTest {
    needles: ArrayRef,
    /// The positions of the different needles that are not null, ascending by value.
    order: Vec<usize>,
    needs_all: bool,
    /// Whether the row of a list that passes matches the filter.
    pub matches_passing: bool,
    /// Whether that of a list that does not pass does.
    pub matches_failing: bool,
    /// Whether that of a null list does.
    pub matches_null: bool,
}

impl Computed {
    /// It as a test of the items of its only operand, if it is one.
    pub fn item_test(&self) -> Option<ItemTest> {
        let Node::Call(kernel, args) = &*self.expr.node else { return None };
        let search = kernel.item_search?;
        let constant = args.iter().find_map(TypedExpr::as_constant)?;
        if constant.logical_null_count() > 0 {
            return None;
        }
        let needles = match search {
            ItemSearch::One => constant.clone(),
            ItemSearch::Any | ItemSearch::All => constant.as_list_opt::<i32>()?.value(0),
        };
        let compare = comparator(&needles, &needles).ok()?;
        let nulls = needles.logical_nulls();
        let is_value = |&at: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at));
        let mut order: Vec<usize> = (0..needles.len()).filter(is_value).collect();
        order.sort_unstable_by(|&a, &b| compare(a, b));
        order.dedup_by(|a, b| compare(*a, *b).is_eq());
        let results: ArrayRef = Arc::new(BooleanArray::from(vec![Some(true), Some(false), None]));
        let matches = self.matches(&results).ok()?;
        Some(ItemTest {
            needles,
            order,
            needs_all: search == ItemSearch::All,
            matches_passing: matches.value(0),
            matches_failing: matches.value(1),
            matches_null: matches.value(2),
        })
    }
}

impl ItemTest {
    /// How many groups there are.
    pub fn groups(&self) -> usize {
        if self.needs_all { self.order.len() } else { 1 }
    }

    /// The position and the group of each of `items` that it looks for.
    pub fn find(&self, items: &ArrayRef) -> Result<Vec<(usize, usize)>> {
        let input = TypedExpr::new(input_type(items.data_type()), Node::Input(0));
        let items = convert(&input, self.needles.data_type())?.evaluate_values(items)?;
        let compare = comparator(&self.needles, &items)?;
        let find = |item| {
            let rank = self.order.binary_search_by(|&needle| compare(needle, item)).ok()?;
            Some((item, if self.needs_all { rank } else { 0 }))
        };
        Ok((0..items.len()).filter_map(find).collect())
    }
}
