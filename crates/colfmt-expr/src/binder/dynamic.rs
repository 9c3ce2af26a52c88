//! A test or a cast of a path, whose values each have a type of their own.
//!
//! It is bound anew for each type that turns up, as if the path were a column of that type. So
//! `payload.n > 1.5` is as exact on integers, decimals and doubles as it is on their columns. A value
//! for whose type it cannot be bound counts as null.

use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, ListArray, new_null_array};
use arrow_schema::{DataType, Field, Schema, TimeUnit};
use arrow_select::zip::zip;
use colfmt_common::Result;
use colfmt_common::conform::conform;
use colfmt_common::nesting::value_type;
use colfmt_common::sync::lock;
use colfmt_variant::{Nested, list_items};
use foldhash::HashMap;

use super::Binder;
use crate::functions::variant::{Access, Storage};
use crate::order::range::KeyRange;
use crate::syntax::column::Column;
use crate::syntax::expr::{Expr, IN_FUNCTION, Op};
use crate::syntax::literal::Literal;
use crate::typed::arrays::broadcast;
use crate::typed::evaluate::{EntryResults, Rows};
use crate::typed::node::{Kernel, TypedExpr};

/// What was made for each type so far.
pub(crate) struct ByType<T>(Mutex<HashMap<DataType, T>>);

impl<T: Clone> ByType<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, data_type: &DataType, make: impl FnOnce(&DataType) -> T) -> T {
        let data_type = value_type(data_type);
        lock(&self.0).entry(data_type.clone()).or_insert_with_key(make).clone()
    }
}

pub(crate) struct Dynamic {
    pub access: Access,
    pub nested: Nested,
    /// The name of the column that stands for the path in `expr`.
    column: String,
    expr: Expr,
    is_cast: bool,
}

impl Dynamic {
    /// The path itself, or what of it converts to a type.
    fn subject(access: Access, column: String, cast: Option<&DataType>) -> Self {
        let path = Expr::from(Column::named(&column));
        let expr = match cast {
            Some(to) => Expr::new(Op::Cast { to: to.clone(), is_try: true }, [path]),
            None => path,
        };
        let nested = if cast == Some(&DataType::Utf8View) { Nested::Json } else { Nested::Opaque };
        Self { access, nested, column, expr, is_cast: cast.is_some() }
    }

    /// `test`, whose argument at `position` is the path or its `cast`. It fails if no type fits.
    pub fn test(
        access: Access,
        column: String,
        cast: Option<&DataType>,
        test: &Expr,
        position: usize,
    ) -> Result<Self> {
        use DataType::*;
        let mut dynamic = Self::subject(access, column, cast);
        let mut test = test.clone();
        test.args[position] = dynamic.expr;
        dynamic.expr = test;
        let micros = TimeUnit::Microsecond;
        let others = [Int64, Float64, Boolean, BinaryView, Timestamp(micros, None), Time64(micros)];
        let fits = |data_type: &DataType| dynamic.bind(data_type).is_ok();
        if cast.is_some() || !others.iter().any(fits) {
            dynamic.bind(cast.unwrap_or(&Utf8View))?;
        }
        Ok(dynamic)
    }

    /// The expression for values of `data_type`, and the schema to bind it to.
    pub fn for_type(&self, data_type: &DataType) -> (Expr, Schema) {
        let mut expr = self.expr.clone();
        let list = match &expr.op {
            _ if self.is_cast || data_type.is_null() => None,
            Op::In => Some(&mut expr.args),
            Op::Call(name) if name == IN_FUNCTION => {
                expr.args.back_mut().filter(|it| it.is_list()).map(|list| &mut list.args)
            }
            _ => None,
        };
        // `x IN (1, 'a')` is `x = 1 OR x = 'a'`, of which one side is null for a value of any type.
        for item in list.into_iter().flatten() {
            if item.as_literal().is_some_and(|it| KeyRange::of(it, data_type).is_none()) {
                *item = Literal::NULL.into();
            }
        }
        (expr, Schema::new(vec![Field::new(&self.column, data_type.clone(), true)]))
    }

    fn bind(&self, data_type: &DataType) -> Result<TypedExpr> {
        let (expr, schema) = self.for_type(data_type);
        Binder::new(&schema, &[]).value(&expr)
    }

    /// A function of the path's root. `data_type` is that of the expression.
    pub fn into_kernel(self, data_type: DataType) -> Kernel {
        let bound = ByType::new();
        let access = self.access.clone();
        access.kernel(data_type, move |root, data_type| {
            let evaluate = |values: &ArrayRef| -> Result<Option<ArrayRef>> {
                let Some(expr) = bound.get(values.data_type(), |it| self.bind(it).ok()) else {
                    return Ok(None);
                };
                let rows = Rows::of(0, values.clone());
                let result = expr.evaluate(&rows, &mut EntryResults::default())?;
                conform(&broadcast(&result, root.len())?, data_type).map(Some)
            };
            // The first result is also right for the rows that are null in every array.
            let mut merged: Option<ArrayRef> = None;
            for values in self.access.by_type(root, self.nested)? {
                let Some(result) = evaluate(&values)? else { continue };
                merged = Some(match (merged, values.nulls()) {
                    (Some(earlier), Some(own)) => {
                        zip(&BooleanArray::from(own.inner().clone()), &result, &earlier)?
                    }
                    _ => result,
                });
            }
            if merged.is_none() {
                merged = evaluate(&new_null_array(&DataType::Null, root.len()))?;
            }
            Ok(merged.unwrap_or_else(|| new_null_array(data_type, root.len())))
        })
    }
}

/// `CAST(path AS to)` as a function of the path's root. What does not convert is null.
pub(super) fn cast(access: Access, to: &DataType) -> Kernel {
    let DataType::List(field) = to else {
        return Dynamic::subject(access, "path".into(), Some(to)).into_kernel(to.clone());
    };
    let variants = access.to(Storage::Variant);
    let items = cast(Access { storage: Storage::Variant, steps: [].into() }, field.data_type());
    let field = field.clone();
    access.kernel(to.clone(), move |root, _| {
        let variants = variants.run(std::slice::from_ref(root))?;
        let (_, offsets, values, nulls) = list_items(variants.as_struct())?.into_parts();
        Ok(Arc::new(ListArray::try_new(field.clone(), offsets, items.run(&[values])?, nulls)?))
    })
}
