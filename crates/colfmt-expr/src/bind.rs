//! Resolves a filter's names and literals against a schema.

use std::sync::Arc;

use arrow_schema::{DataType, Fields, Schema};
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Limits, Result};
use colfmt_core::limits::check_filter_depth;
use foldhash::HashMap;

use super::column_comparison::ColumnComparison;
use super::condition::Condition;
use super::domain::{Domain, KeyRange};
use super::like::Pattern;
use super::literal::Value;
use super::matcher::Matcher;
use super::names::Scope;
use super::operand::Operand;
use super::predicate::{FilterNode, Predicate};
use super::set::KeySet;
use super::{Column, Comparison, Expr, Filter, Junction, Like, Literal, Side};

/// The type in which a partition key of text is compared with a number.
pub const NUMERIC_TEXT: DataType = DataType::Decimal256(76, 38);

impl Predicate {
    /// Checks `filter` against the columns of a dataset, and resolves its literals to their types.
    pub fn bind(filter: &Filter, schema: &Schema, limits: &Limits) -> Result<Self> {
        Self::bind_with_keys(filter, schema, &[], limits)
    }

    /// [`Self::bind`], where the text of the `numeric_keys` compares with a number by its value.
    pub fn bind_with_keys(
        filter: &Filter,
        schema: &Schema,
        numeric_keys: &[String],
        limits: &Limits,
    ) -> Result<Self> {
        check_filter_depth(filter.depth, limits.filter_depth)?;
        let fields = schema.fields();
        let mut binder = Binder {
            fields,
            scope: Scope::new(fields),
            numeric_keys,
            operands: HashMap::default(),
        };
        Self::new(binder.bind(filter, false)?.finish()).for_schema(schema)
    }
}

struct Binder<'a> {
    fields: &'a Fields,
    scope: Scope<'a>,
    numeric_keys: &'a [String],
    /// One for each column and way to compare it, so that they can be told apart by address.
    operands: HashMap<(Vec<&'a str>, bool), Arc<Operand>>,
}

/// A part of a filter that is bound.
enum Bound {
    /// It can still be merged with others on the same operand.
    Set(OperandSet),
    Node(FilterNode),
}

struct OperandSet {
    operand: Arc<Operand>,
    set: KeySet,
    null: bool,
}

impl Bound {
    fn values(operand: Arc<Operand>, set: KeySet) -> Self {
        Self::Set(OperandSet { operand, set, null: false })
    }

    fn finish(self) -> FilterNode {
        let OperandSet { operand, set, null } = match self {
            Self::Node(node) => return node,
            Self::Set(members) => members,
        };
        let matcher = Arc::new(Matcher::new(set, None));
        match matcher.uniform() {
            Some(all) if all == null => FilterNode::Constant(all),
            _ => FilterNode::Condition(Condition { operand, matcher, matches_null: null }),
        }
    }
}

impl Binder<'_> {
    /// The rows for which `filter` is true or, if `negated`, false.
    fn bind(&mut self, filter: &Filter, negated: bool) -> Result<Bound> {
        match &filter.expr {
            Expr::Not(inner) => self.bind(inner, !negated),
            Expr::Chain(junction, links) => {
                let mut bound = Vec::with_capacity(links.len());
                for link in links {
                    bound.push(self.bind(link, negated)?);
                }
                Ok(merge(junction.negated_if(negated), bound))
            }
            leaf => self.bind_leaf(leaf, negated),
        }
    }

    fn bind_leaf(&mut self, leaf: &Expr, negated: bool) -> Result<Bound> {
        Ok(match leaf {
            Expr::Compare(column, comparison, term) => {
                let comparison = comparison.negated_if(negated);
                match &term.0 {
                    Side::Literal(literal) => {
                        let operand = self.operand_beside(column, std::slice::from_ref(literal))?;
                        let set = compared(&operand, comparison, literal)?;
                        Bound::values(operand, set)
                    }
                    Side::Column(other) => {
                        let pair = ColumnComparison::new(
                            [self.operand(column)?, self.operand(other)?],
                            comparison,
                        )?;
                        Bound::Node(FilterNode::Comparison(pair))
                    }
                }
            }
            Expr::In(column, values) => {
                let operand = self.operand_beside(column, values)?;
                let equal = Comparison::Eq.negated_if(negated);
                let sets = values.iter().map(|value| compared(&operand, equal, value));
                let sets = sets.collect::<Result<Vec<_>>>()?;
                let set = KeySet::join(Junction::Or.negated_if(negated), sets);
                // Not even a null is in an empty list.
                Bound::Set(OperandSet { operand, set, null: negated && values.is_empty() })
            }
            Expr::IsNull(column) => {
                let operand = self.operand(column)?;
                Bound::Set(OperandSet { operand, set: KeySet::uniform(negated), null: !negated })
            }
            Expr::Like(column, like) => bind_like(self.operand(column)?, like, negated)?,
            Expr::Constant(value) => Bound::Node(FilterNode::Constant(*value == Some(!negated))),
            Expr::Not(_) | Expr::Chain(..) | Expr::TooDeep => {
                return Err(Error::invalid("the filter is nested too deeply"));
            }
        })
    }

    fn operand(&mut self, column: &Column) -> Result<Arc<Operand>> {
        self.operand_beside(column, &[])
    }

    /// The operand that is compared with `literals`.
    fn operand_beside(&mut self, column: &Column, literals: &[Literal]) -> Result<Arc<Operand>> {
        let (positions, fields): (Vec<_>, Vec<_>) = self.scope.resolve(column)?.into_iter().unzip();
        let path: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let as_number = self.numeric_keys.iter().any(|key| path == [key])
            && !literals.is_empty()
            && literals.iter().all(|literal| matches!(literal.0, Value::Number(_) | Value::Null));
        let operand = self.operands.entry((path, as_number)).or_insert_with_key(|(path, _)| {
            let own = fields[fields.len() - 1].data_type();
            let data_type = if as_number { NUMERIC_TEXT } else { own.clone() };
            let path = path.iter().map(|&name| name.to_owned()).collect();
            Arc::new(Operand::new(path, data_type, self.fields, &positions))
        });
        Ok(operand.clone())
    }
}

fn compared(operand: &Operand, comparison: Comparison, literal: &Literal) -> Result<KeySet> {
    if *literal == Literal::NULL || Domain::of(&operand.bound_type) == Domain::Null {
        return Ok(KeySet::uniform(false));
    }
    let place = KeyRange::of(literal, &operand.bound_type).ok_or_else(|| {
        match literal.instant_in(&operand.bound_type) {
            Err(error) => error.with_column(operand.name()),
            Ok(_) => mismatch(operand, format_args!("compared with {literal}")),
        }
    })?;
    Ok(KeySet::compared(comparison, place))
}

fn mismatch(operand: &Operand, action: std::fmt::Arguments) -> Error {
    let advice = match Domain::of(&operand.bound_type) {
        Domain::Bool => "TRUE or FALSE",
        Domain::Number { .. } | Domain::Float => "a number",
        Domain::Text => "a string in single quotes",
        Domain::Binary => "a string, or bytes such as X'00ff'",
        Domain::Instant { .. } => "a DATE '2024-03-01' or a TIMESTAMP '2024-03-01 12:30:00'",
        Domain::Time { .. } => "a time such as TIME '12:30:00'",
        Domain::Duration { .. } => "a span such as INTERVAL '90 seconds'",
        Domain::Null | Domain::Unordered => "only IS NULL and IS NOT NULL",
    };
    let (name, data_type) = (operand.name(), value_type(&operand.bound_type));
    Error::invalid(format_args!(
        "column {name:?} is {data_type} and cannot be {action}; it takes {advice}"
    ))
}

fn bind_like(operand: Arc<Operand>, like: &Like, negated: bool) -> Result<Bound> {
    if !matches!(Domain::of(&operand.bound_type), Domain::Text | Domain::Binary | Domain::Null) {
        return Err(mismatch(&operand, format_args!("tested with {like}")));
    }
    let pattern = Pattern::new(like)?;
    let (bounds, exact) = pattern.bounds();
    if exact {
        return Ok(Bound::values(operand, bounds.negated_if(negated)));
    }
    let bounds = if negated { KeySet::uniform(true) } else { bounds };
    let matcher = Arc::new(Matcher::new(bounds, Some((pattern, !negated))));
    Ok(Bound::Node(FilterNode::Condition(Condition { operand, matcher, matches_null: false })))
}

/// Joins `links`, with one set for each operand.
fn merge(junction: Junction, links: Vec<Bound>) -> Bound {
    let (mut groups, mut nodes) = (Vec::<Vec<OperandSet>>::new(), Vec::new());
    let mut group_of = HashMap::default();
    for link in links {
        match link {
            Bound::Node(node) => nodes.push(node),
            Bound::Set(members) => {
                let group = *group_of.entry(Arc::as_ptr(&members.operand)).or_insert(groups.len());
                groups.resize_with(group_of.len(), Vec::new);
                groups[group].push(members);
            }
        }
    }
    let join = |group: Vec<OperandSet>| {
        let (operand, decisive) = (group[0].operand.clone(), junction.decisive());
        let null = group.iter().any(|members| members.null == decisive) == decisive;
        let set = KeySet::join(junction, group.into_iter().map(|members| members.set));
        Bound::Set(OperandSet { operand, set, null })
    };
    let mut sets: Vec<Bound> = groups.into_iter().map(join).collect();
    if nodes.is_empty() && sets.len() == 1 {
        return sets.swap_remove(0);
    }
    Bound::Node(FilterNode::chain(junction, sets.into_iter().map(Bound::finish).chain(nodes)))
}
