//! Paths into Variant and JSON values: `payload.user.id`, `payload['a b'][0]`.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use colfmt_common::nesting::list_item;
use colfmt_common::{Error, Result};
use colfmt_variant::{Nested, Step, WantedPath, is_variant};

use super::dynamic::{self, Dynamic};
use super::value_test::describe;
use super::{Binder, ColumnUse};
use crate::functions::table::find_function;
use crate::functions::variant::{self, Access, Storage};
use crate::syntax::column::Column;
use crate::syntax::expr::{Comparison, Expr, IN_FUNCTION, Op, Position};
use crate::syntax::literal::{Literal, Value};
use crate::typed::node::{Node, TypedExpr};
use crate::typed::operand::Operand;

/// The call that stands for a path where a function takes text. Other values than strings are null.
const STRINGS_FUNCTION: &str = "_strings";
/// These take text, but also other types, for which a path's null would come as a surprise.
const NOT_ONLY_FOR_TEXT: &str = "length len char_length contains concat concat_ws hash least \
    greatest coalesce ifnull nullif if list_value list_slice array_slice list_contains list_has \
    array_contains array_has list_position array_position";

/// An expression whose values are Variants or JSON.
pub(crate) struct Path<'e> {
    root: Root<'e>,
    storage: Storage,
    steps: Vec<Step>,
    /// Whether its values come from within others, as after a step or in a choice between paths.
    is_inner: bool,
}

/// What the first step is taken in.
enum Root<'e> {
    Column(Column),
    Value(&'e Expr),
}

/// What is known of an expression from the schema alone.
enum Located<'e> {
    Path(Path<'e>),
    /// It has the values of this field, which may hold Variants further down.
    Field(FieldRef),
    Other,
}

impl<'e> Located<'e> {
    fn of(field: &FieldRef, root: Root<'e>) -> Self {
        match storage_of(field) {
            Some(storage) => Self::Path(Path::new(root, storage)),
            None => Self::Field(field.clone()),
        }
    }
}

fn storage_of(field: &Field) -> Option<Storage> {
    let is_json = field.extension_type_name() == Some(Storage::Json.extension_name());
    is_json.then_some(Storage::Json).or_else(|| is_variant(field).then_some(Storage::Variant))
}

impl<'e> Path<'e> {
    fn new(root: Root<'e>, storage: Storage) -> Self {
        Self { root, storage, steps: Vec::new(), is_inner: false }
    }

    fn push(&mut self, step: Step) {
        self.steps.push(step);
        self.is_inner = true;
    }

    /// Whether each row has a type of its own. A whole JSON column is text.
    fn is_dynamic(&self) -> bool {
        self.storage == Storage::Variant || self.is_inner
    }

    fn access(&self) -> Access {
        Access { storage: self.storage, steps: self.steps.as_slice().into() }
    }

    /// Whether it starts at a Variant column, and so may be shredded.
    pub fn is_in_variant_column(&self) -> bool {
        self.storage == Storage::Variant && matches!(self.root, Root::Column(_))
    }
}

fn is_subscript(name: &str) -> bool {
    matches!(name, "struct_extract" | "list_extract" | "list_element" | "array_extract")
}

fn step(subscript: &Expr) -> Result<Step> {
    let step = match subscript.as_literal() {
        Some(Literal(Value::Number(digits))) => digits.parse().ok().map(Step::Index),
        other => other.and_then(Literal::as_text).map(|key| Step::Key(key.into())),
    };
    let cause = "a step of a path is a key in quotes or a whole number, as in payload['a b'][0]";
    step.ok_or_else(|| Position::locate(subscript.position, Error::invalid(cause)))
}

/// The field that a subscript gives of a struct, a map or a list.
fn member<'f>(parent: &'f Field, subscript: &Expr) -> Option<&'f FieldRef> {
    match parent.data_type() {
        DataType::Struct(fields) => {
            let name = subscript.as_literal()?.as_text()?;
            let alike = || fields.iter().find(|it| it.name().to_lowercase() == name.to_lowercase());
            fields.find(name).map(|(_, field)| field).or_else(alike)
        }
        DataType::Map(entries, _) if let DataType::Struct(pair) = entries.data_type() => {
            pair.get(1)
        }
        other => list_item(other),
    }
}

/// Whether the argument at `position` is a condition.
fn is_condition(expr: &Expr, position: usize) -> bool {
    match &expr.op {
        Op::Not | Op::Chain(_) => true,
        Op::Case => position.is_multiple_of(2) && position + 1 < expr.args.len(),
        Op::Call(name) => name == "if" && position == 0,
        _ => false,
    }
}

pub(crate) fn equals_true(expr: &Expr) -> Expr {
    Expr::new(Op::Compare(Comparison::Eq), [expr.clone(), true.into()])
}

impl Binder<'_> {
    fn locate<'e>(&self, expr: &'e Expr) -> Result<Located<'e>> {
        let whole = |storage| Located::Path(Path::new(Root::Value(expr), storage));
        Ok(match &expr.op {
            Op::Column(column) => self.locate_column(column),
            Op::Call(name) if is_subscript(name) && expr.args.len() == 2 => {
                match self.locate(&expr.args[0])? {
                    Located::Path(mut path) => {
                        path.push(step(&expr.args[1])?);
                        Located::Path(path)
                    }
                    Located::Field(parent) => match member(&parent, &expr.args[1]) {
                        Some(field) => Located::of(field, Root::Value(expr)),
                        None => Located::Other,
                    },
                    Located::Other => Located::Other,
                }
            }
            Op::Call(name) if name == "variant" => whole(Storage::Variant),
            Op::Call(name) if name == "json" || name == "try_json" => whole(Storage::Json),
            Op::Call(name) if !matches!(name.as_str(), "coalesce" | "ifnull" | "if") => {
                Located::Other
            }
            Op::Call(_) | Op::Case => self.choice(expr)?.map_or(Located::Other, Located::Path),
            _ => Located::Other,
        })
    }

    fn locate_column(&self, column: &Column) -> Located<'static> {
        let mut located = Located::Other;
        for length in 1..=column.path.len() {
            let (start, keys) = column.path.split_at(length);
            let start = Column { path: start.to_vec() };
            located = match self.scope.resolve(&start).as_deref() {
                Ok([.., (_, field)]) => Located::of(field, Root::Column(start)),
                _ => Located::Other,
            };
            if let Located::Path(path) = &mut located {
                keys.iter().for_each(|key| path.push(Step::Key(key.text.clone())));
                break;
            }
        }
        located
    }

    /// A `CASE` or the like as a path, if all its results are Variants or all are JSON.
    fn choice<'e>(&self, choice: &'e Expr) -> Result<Option<Path<'e>>> {
        let mut shared = None;
        for (position, arg) in choice.args.iter().enumerate() {
            if !is_condition(choice, position) && arg.as_literal() != Some(&Literal::NULL) {
                let Some(own) = self.path(arg)? else { return Ok(None) };
                let all = shared.get_or_insert_with(|| Path::new(Root::Value(choice), own.storage));
                if all.storage != own.storage {
                    return Ok(None);
                }
                all.is_inner |= own.is_inner;
            }
        }
        Ok(shared)
    }

    fn path<'e>(&self, expr: &'e Expr) -> Result<Option<Path<'e>>> {
        Ok(match self.locate(expr)? {
            Located::Path(path) => Some(path),
            _ => None,
        })
    }

    /// Whether the values of `expr` are Variants or JSON.
    pub fn storage(&self, expr: &Expr) -> Result<Option<Storage>> {
        Ok(self.path(expr)?.map(|path| path.storage))
    }

    /// `expr` as a path, if each of its values has a type of its own.
    pub fn dynamic_path<'e>(&self, expr: &'e Expr) -> Result<Option<Path<'e>>> {
        Ok(self.path(expr)?.filter(Path::is_dynamic))
    }

    /// What `path` starts at. Unless `is_whole`, nothing within its objects and arrays is needed.
    pub fn root(&mut self, path: &Path, is_whole: bool) -> Result<TypedExpr> {
        let column = match &path.root {
            Root::Value(expr) => return self.value(expr),
            Root::Column(column) => column,
        };
        if path.storage == Storage::Json || is_whole && path.steps.is_empty() {
            return self.input(column, ColumnUse::Values);
        }
        let (positions, fields): (Vec<_>, Vec<_>) = self.scope.resolve(column)?.into_iter().unzip();
        let data_type = fields[fields.len() - 1].data_type();
        let wanted = WantedPath { steps: path.steps.clone(), is_whole };
        let number = self.paths.entry((positions, wanted)).or_insert_with_key(|(at, wanted)| {
            let names = fields.iter().map(|field| field.name().clone()).collect();
            let operand = Operand::new(names, data_type.clone(), true, self.fields, at);
            self.inputs.push(Arc::new(operand.for_path(Some(wanted.clone()))));
            self.inputs.len() - 1
        });
        Ok(TypedExpr::new(data_type.clone(), Node::StoredInput(*number)))
    }

    /// `expr` as a test of one path, or of a cast of one, against constants.
    pub fn path_test<'e>(&self, expr: &'e Expr) -> Result<Option<(Path<'e>, Dynamic)>> {
        let is_test = match &expr.op {
            Op::Compare(_) | Op::NotDistinct | Op::In | Op::IsNull | Op::Like(_) => true,
            Op::Call(name) => matches!(name.as_str(), IN_FUNCTION | "starts_with" | "ends_with"),
            _ => false,
        };
        let has_column = |arg: &Expr| arg.nodes().any(|node| node.as_column().is_some());
        let mut varying =
            expr.args.iter().enumerate().filter(|(_, arg)| is_test && has_column(arg));
        let (position, subject) = match (varying.next(), varying.next()) {
            (Some(only), None) => only,
            (None, _) if is_test && !expr.args.is_empty() => (0, &expr.args[0]),
            _ => return Ok(None),
        };
        let (inner, cast) = match &subject.op {
            Op::Cast { to, .. } if !to.is_nested() => (&subject.args[0], Some(to)),
            _ => (subject, None),
        };
        let Some(path) = self.dynamic_path(inner)? else { return Ok(None) };
        // A whole column is null only where it has SQL's null, as it is to other engines.
        if expr.op == Op::IsNull && cast.is_none() && !path.is_inner {
            return Ok(None);
        }
        let name = match &path.root {
            Root::Column(column) => self.scope.resolve(column)?[0].1.name().clone(),
            Root::Value(_) => describe(inner),
        };
        let test = Dynamic::test(path.access(), name, cast, expr, position)?;
        Ok(Some((path, test)))
    }

    /// Binds `expr` if it is a path, or has one as an argument.
    pub(super) fn bind_path(&mut self, expr: &Expr) -> Result<Option<TypedExpr>> {
        if let Some((path, test)) = self.path_test(expr)? {
            let root = self.root(&path, test.nested == Nested::Json)?;
            return Ok(Some(test.into_kernel(DataType::Boolean).apply([root])));
        }
        if let Some(path) = self.path(expr)?.filter(|path| !path.steps.is_empty()) {
            let root = self.root(&path, true)?;
            return Ok(Some(path.access().to(path.storage).apply([root])));
        }
        let paths = expr.args.iter().map(|arg| self.path(arg)).collect::<Result<Vec<_>>>()?;
        let is_dynamic = |path: &Option<Path>| path.as_ref().is_some_and(Path::is_dynamic);
        Ok(Some(match (&expr.op, &paths[..]) {
            (Op::Call(name), [Some(path)]) if name == STRINGS_FUNCTION => {
                path.access().strings().apply([self.root(path, false)?])
            }
            (Op::Call(name), [Some(path)])
                if matches!(name.as_str(), "variant" | "json" | "try_json") =>
            {
                let to = if name == "variant" { Storage::Variant } else { Storage::Json };
                path.access().to(to).apply([self.root(path, true)?])
            }
            (Op::Cast { to, .. }, [Some(path)]) if path.is_dynamic() => {
                let root = self.root(path, to.is_nested() || *to == DataType::Utf8View)?;
                dynamic::cast(path.access(), to).apply([root])
            }
            (&Op::Compare(comparison), _) if paths.iter().any(is_dynamic) => {
                let mut side = |at: usize| match paths[at].as_ref().filter(|it| it.is_dynamic()) {
                    Some(path) => Ok((Some(path.access()), self.root(path, false)?)),
                    None => self.value(&expr.args[at]).map(|value| (None, value)),
                };
                variant::compare(comparison, [side(0)?, side(1)?])
            }
            _ => return self.bind_with_fixed_types(expr, &paths),
        }))
    }

    /// Gives the `paths` among the arguments of `expr` the one type that it takes, or refuses them.
    fn bind_with_fixed_types(
        &mut self,
        expr: &Expr,
        paths: &[Option<Path>],
    ) -> Result<Option<TypedExpr>> {
        let is_inner = |at: &usize| paths[*at].as_ref().is_some_and(|it| it.is_inner);
        let mut positions: Vec<usize> = (0..paths.len()).filter(is_inner).collect();
        if !positions.is_empty() && self.storage(expr)?.is_some() {
            positions.retain(|&position| is_condition(expr, position));
        }
        let Some(&first) = positions.first() else { return Ok(None) };
        let refusal = |position: usize| {
            let cause = format_args!(
                "{} may be of any type; give it one with a cast, such as ::BIGINT or ::VARCHAR",
                describe(&expr.args[position])
            );
            Position::locate(expr.args[position].position, Error::invalid(cause))
        };
        let takes_text = matches!(&expr.op, Op::Call(name)
            if name.starts_with(char::is_alphabetic)
                && !NOT_ONLY_FOR_TEXT.split(' ').any(|other| other == name));
        let mut typed = expr.clone();
        for position in positions {
            let arg = &expr.args[position];
            typed.args[position] = match () {
                () if is_condition(expr, position) => equals_true(arg),
                () if takes_text => Expr::call(STRINGS_FUNCTION, [arg.clone()]),
                () => return Err(refusal(position)),
            };
        }
        let is_known = |name: &str| find_function(name, expr.args.len());
        match (self.value(&typed), &expr.op) {
            (Err(_), Op::Call(name)) if takes_text && is_known(name).is_ok() => Err(refusal(first)),
            (bound, _) => bound.map(Some),
        }
    }
}
