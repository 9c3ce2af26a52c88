//! An expression that is bound to a schema, for computing a column.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, Schema};
use colfmt_common::conform::conform;
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Limits, Result};
use colfmt_core::limits::check_filter_depth;
use colfmt_variant::is_variant;

use crate::binder::Binder;
use crate::binder::value_test::describe;
use crate::functions::cast::convert;
use crate::functions::variant::Storage;
use crate::order::domain::Domain;
use crate::order::local_time::zone_of;
use crate::syntax::column::Column;
use crate::syntax::expr::Expr;
use crate::syntax::literal::Literal;
use crate::typed::arrays::{broadcast, check_result_size};
use crate::typed::evaluate::{EntryResults, Rows};
use crate::typed::names::Scope;
use crate::typed::node::TypedExpr;
use crate::typed::operand::Operand;
use crate::typed::types::{canonical, common_type, output_type};

/// An [`Expr`] that is bound to a schema.
#[derive(Clone)]
pub struct BoundExpr {
    expr: TypedExpr,
    /// By their numbers as inputs.
    operands: Vec<Arc<Operand>>,
    data_type: DataType,
    /// Set if its values are Variants or JSON.
    storage: Option<Storage>,
}

impl BoundExpr {
    /// Checks the names and types of `expr`.
    pub fn bind(expr: &Expr, schema: &Schema, limits: &Limits) -> Result<Self> {
        check_filter_depth(expr.depth, limits.filter_depth)?;
        let mut binder = Binder::new(schema, &[]);
        let expr = expr.with_clock_for(schema.fields())?;
        let typed = binder.value(&expr)?;
        let data_type = match typed.as_input().filter(|_| expr.as_column().is_some()) {
            Some(input) => binder.inputs[input].bound_type.clone(),
            None => output_type(&typed.data_type),
        };
        let storage = binder.storage(&expr)?;
        Ok(Self { expr: typed, operands: binder.inputs, data_type, storage })
    }

    /// Binds `a = …, b = …`: each column's position in `schema`, and its new values in its type.
    /// A literal that the column cannot hold exactly is an error. Other values are converted as by
    /// `CAST`, if they are of the column's kind.
    pub fn bind_assignments(
        assignments: &[(Column, Expr)],
        schema: &Schema,
        limits: &Limits,
    ) -> Result<Vec<(usize, Self)>> {
        let scope = Scope::new(schema.fields());
        let mut bound: Vec<(usize, Self)> = Vec::new();
        for (column, expr) in assignments {
            let target = Expr::from(column.clone());
            if column.path.len() > 1 && Binder::new(schema, &[]).storage(&target)?.is_some() {
                let cause = format_args!("{column} cannot be set alone; set its whole column");
                return Err(Error::unsupported(cause));
            }
            let [(position, field)] = scope.resolve(column)?[..] else {
                return Err(Error::unsupported(format_args!("{column} is not a top-level column")));
            };
            if bound.iter().any(|(earlier, _)| *earlier == position) {
                return Err(Error::invalid(format_args!("column {:?} is set twice", field.name())));
            }
            bound.push((position, Self::bind_for(expr, field, schema, limits)?));
        }
        Ok(bound)
    }

    fn bind_for(expr: &Expr, field: &Field, schema: &Schema, limits: &Limits) -> Result<Self> {
        let data_type = field.data_type().clone();
        if is_variant(field) && expr.as_literal() != Some(&Literal::NULL) {
            // Text could be meant as a string, or as JSON.
            if Self::bind(expr, schema, limits)?.storage.is_none() {
                return Err(Error::invalid(format_args!(
                    "column {:?} is a Variant, but {} is not; convert it with ::JSON or ::VARIANT",
                    field.name(),
                    describe(expr),
                )));
            }
            let variant = Self::bind(&Expr::call("variant", [expr.clone()]), schema, limits)?;
            return Ok(variant.with_data_type(data_type));
        }
        if let Some(literal) = expr.as_literal() {
            return Ok(Self {
                expr: TypedExpr::constant(literal.to_array(field)?),
                operands: Vec::new(),
                data_type,
                storage: None,
            });
        }
        let bound = Self::bind(expr, schema, limits)?;
        let own = &bound.expr.data_type;
        if common_type(&canonical(own), &canonical(&data_type)).is_none() {
            return Err(Error::invalid(format_args!(
                "column {:?} is {data_type}, but {} is {}; convert it with CAST",
                field.name(),
                describe(expr),
                bound.data_type
            )));
        }
        let expr = match data_type {
            // The exact conversion in `evaluate` refuses a time that the zone skips or has twice.
            DataType::Timestamp(unit, Some(_)) if zone_of(own).is_none() => {
                convert(&bound.expr, &DataType::Timestamp(unit, None))?
            }
            _ if bound.data_type == data_type => bound.expr,
            DataType::Duration(_) => convert(&bound.expr, &data_type)?,
            _ => convert(&bound.expr, &canonical(&data_type))?,
        };
        Ok(Self { expr, data_type, operands: bound.operands, storage: None })
    }

    /// The type of its values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// A field for its values.
    pub fn field(&self, name: impl Into<String>) -> Field {
        let field = Field::new(name, self.data_type.clone(), true);
        let Some(extension) = self.storage.map(Storage::extension_name) else { return field };
        field.with_metadata([
            (EXTENSION_TYPE_NAME_KEY, extension),
            (EXTENSION_TYPE_METADATA_KEY, ""),
        ])
    }

    /// The columns and struct fields that it reads.
    pub fn operands(&self) -> impl Iterator<Item = &Operand> {
        self.operands.iter().map(AsRef::as_ref).filter(|operand| operand.is_stored())
    }

    /// The same values in another layout, such as strings as views.
    #[must_use]
    pub fn with_data_type(self, data_type: DataType) -> Self {
        Self { data_type, ..self }
    }

    /// The columns and struct fields that it reads, each as its positions from the schema down.
    pub fn positions(&self) -> impl Iterator<Item = &[usize]> {
        self.operands().map(Operand::positions)
    }

    /// The name of the column or struct field that it is, if it is nothing more.
    pub fn column_name(&self) -> Option<&str> {
        self.operands[self.expr.as_input()?].path().last().map(String::as_str)
    }

    /// Its value in each row of `batch`, in which the columns that it reads are found by name.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let column = |&input: &usize| {
            let operand = &self.operands[input];
            let values =
                if operand.is_stored() { operand.values_of(batch) } else { operand.repeated(1) };
            Ok((input, values?.into_array()?))
        };
        let columns = self.expr.inputs.iter().map(column).collect::<Result<_>>()?;
        let rows = Rows { count: batch.num_rows(), columns };
        let mut values =
            broadcast(&self.expr.evaluate(&rows, &mut EntryResults::default())?, rows.count)?;
        if let Some(views) = values.as_string_view_opt() {
            check_result_size(views.lengths().map(|length| length as usize).sum())?;
            // A view's buffers may hold values of other rows, which a filter or a CASE left out.
            if self.data_type == DataType::Utf8View {
                values = Arc::new(views.gc());
            }
        }
        // Exact conversion would refuse to round.
        if Domain::of(&self.data_type) == Domain::Float {
            values = arrow_cast::cast(&values, value_type(&self.data_type))?;
        }
        conform(&values, &self.data_type)
    }
}
