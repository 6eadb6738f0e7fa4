//! Calls: of the file's own functions, which are written out in place, and of the standard library.

use std::mem;

use lang_c::ast::{CallExpression, FunctionDefinition};

use super::expression::Operand;
use super::pointer::{Pointer, product};
use super::unit::as_name;
use super::{Function, Symbol};
use crate::error::Result;
use crate::form::{Axis, Expr, Id, Kind, Op, Type};
use crate::read::{DEEPEST_CALL, Reader, Value};

impl<'a> Function<'a> {
    pub(super) fn call(&mut self, call: &'a CallExpression) -> Result<Operand> {
        let name = as_name(&call.callee.node)
            .ok_or_else(|| self.out.refuse("a call through a pointer is not read"))?;
        let unknown = |this: &Self| {
            this.out.refuse(format!("the call of `{name}` is not read"))
                .hint("a kernel may call the functions of its own file, and most of math.h; it does no input or output")
        };
        if self.scopes.iter().any(|scope| scope.contains_key(name)) {
            return Err(unknown(self));
        }
        let own = self.unit.functions.iter().find(|(own, _)| *own == name);
        let bare = name.trim_start_matches("__builtin_");
        let constant = |value: f64, ty| Ok(Operand::Value(Value::new(Expr::real(value), ty)));
        match bare {
            _ if own.is_some() => {}
            "inf" | "huge_val" => return constant(f64::INFINITY, Type::F64),
            "inff" | "huge_valf" => return constant(f64::INFINITY, Type::F32),
            "nan" => return constant(f64::NAN, Type::F64),
            "nanf" => return constant(f64::NAN, Type::F32),
            "prefetch" | "free" | "_Pragma" => return Ok(Operand::Nothing),
            _ => {}
        }
        let has_text = call
            .arguments
            .iter()
            .any(|it| matches!(it.node, lang_c::ast::Expression::StringLiteral(_)));
        if has_text {
            return Err(unknown(self));
        }
        let arguments =
            call.arguments.iter().map(|it| self.operand(it)).collect::<Result<Vec<_>>>()?;
        match own {
            Some((_, definition)) => self.inline(name, definition, arguments),
            None => self.standard(bare, arguments)?.ok_or_else(|| unknown(self)),
        }
    }

    fn inline(
        &mut self,
        name: &str,
        definition: &'a FunctionDefinition,
        arguments: Vec<Operand>,
    ) -> Result<Operand> {
        if self.calls >= DEEPEST_CALL {
            return Err(self.out.refuse(format!(
                "`{name}` is recursive, or calls are nested deeper than the limit of {DEEPEST_CALL}"
            )));
        }
        let (outer, row) = (mem::replace(&mut self.scopes, vec![Default::default()]), self.out.row);
        self.calls += 1;
        let (parameters, returned) = self.signature(definition)?;
        self.out.row = row;
        if parameters.len() != arguments.len() {
            return Err(self.out.refuse(format!(
                "`{name}` takes {}",
                rhocast_text::count(parameters.len(), "argument")
            )));
        }
        for ((name, ty, _), argument) in parameters.into_iter().zip(arguments) {
            self.declare_with(name, ty, argument)?;
        }
        let value = self.body(definition, returned)?;
        (self.scopes, self.calls) = (outer, self.calls - 1);
        Ok(value.map_or(Operand::Nothing, Operand::Value))
    }

    fn standard(&mut self, name: &str, mut arguments: Vec<Operand>) -> Result<Option<Operand>> {
        let bytes = |this: &Self, operand: &Operand| {
            this.read(operand.clone()).map(|it| it.expr.unwrapped())
        };
        Ok(Some(match (name, &arguments[..]) {
            ("expect" | "assume_aligned", [_, ..]) => arguments.swap_remove(0),
            ("malloc", [size]) | ("aligned_alloc", [_, size]) => {
                Operand::Memory { bytes: bytes(self, size)?, is_zeroed: false }
            }
            ("calloc", [count, size]) => {
                Operand::Memory { bytes: bytes(self, count)? * bytes(self, size)?, is_zeroed: true }
            }
            ("memset", [to, Operand::Value(Value { expr: Expr::Int(0), .. }), size]) => {
                self.copy(self.pointer(to.clone())?, None, bytes(self, size)?)?
            }
            ("memcpy", [to, from, size]) => self.copy(
                self.pointer(to.clone())?,
                Some(self.pointer(from.clone())?),
                bytes(self, size)?,
            )?,
            _ => {
                let Ok(values) = arguments.into_iter().map(|it| self.read(it)).collect() else {
                    return Ok(None);
                };
                return Ok(self.numeric(name, values)?.map(Operand::Value));
            }
        }))
    }

    fn numeric(&mut self, name: &str, values: Vec<Value>) -> Result<Option<Value>> {
        let of = |function, value: &Value, ty| {
            Value::new(Expr::op(Op::Call(function), [value.expr.clone()]), ty)
        };
        let infinity = || Value::new(Expr::real(f64::INFINITY), Type::F32);
        match (name, &values[..]) {
            ("abs" | "labs" | "llabs", [x]) => {
                let ty = if name == "abs" { Type::I32 } else { Type::I64 };
                Ok(Some(of("abs", &self.out.convert(x.clone(), ty)?, ty)))
            }
            ("isnan", [x]) => self.out.binary(Op::Unequal, x.clone(), x.clone()).map(Some),
            ("isinf" | "isinf_sign", [x]) => {
                let [above, below] = [infinity(), infinity().negative()]
                    .map(|it| self.out.binary(Op::Equal, x.clone(), it));
                self.out.binary(Op::Sub, above?, below?).map(Some)
            }
            ("isfinite", [x]) => {
                self.out.binary(Op::Less, of("abs", x, x.ty), infinity()).map(Some)
            }
            ("lround" | "lroundf", [x]) => {
                let rounded = self.numeric(&name[1..], vec![x.clone()])?;
                rounded.map(|it| self.out.convert(it, Type::I64)).transpose()
            }
            _ => {
                let plain = name.strip_suffix('f').filter(|_| name != "erf");
                let (name, ty) = plain.map_or((name, Type::F64), |name| (name, Type::F32));
                let complex = [
                    ("creal", "real"),
                    ("cimag", "imag"),
                    ("cabs", "abs"),
                    ("conj", "conj"),
                    ("cexp", "exp"),
                ];
                let (Some((_, function)), [z]) =
                    (complex.into_iter().find(|it| it.0 == name), &values[..])
                else {
                    return self.out.mathematics(name, values, ty);
                };
                let z = self.out.convert(z.clone(), ty.complex())?;
                Ok(Some(of(
                    function,
                    &z,
                    if matches!(function, "conj" | "exp") { z.ty } else { ty },
                )))
            }
        }
    }

    /// `memcpy`, or without a source `memset` to zero.
    fn copy(&mut self, to: Pointer, from: Option<Pointer>, bytes: Expr) -> Result<Operand> {
        let (ty, rows) = (self.out.nest[to.array].ty, self.rows_of(&to)?);
        let open: Vec<Option<Expr>> = rows.iter().cloned().map(Some).collect();
        let from = from.map(|from| self.retyped(from, ty, &open)).transpose()?;
        let each = product(rows.clone()) * ty.bytes();
        let count =
            self.out.index("count", Expr::op(Op::FloorDiv, [bytes.clone(), each.clone()]))?;
        self.out.same(count.clone() * each, bytes)?;
        let axes: Vec<Axis> = [count]
            .into_iter()
            .chain(rows)
            .map(|stop| Axis { id: self.out.counter("e"), start: 0.into(), stop })
            .collect();
        let body = self.block(|this| {
            let element = |pointer| {
                axes.iter().try_fold(Operand::Pointer(pointer), |it, axis| {
                    Ok(this.target(this.moved(this.pointer(it)?, axis.counter())?))
                })
            };
            let (place, value) = (element(to)?, from.map(element).transpose()?);
            this.store(&place, value.unwrap_or(Operand::Value(Value::new(0.into(), Type::I32))))
        })?;
        self.out.each(axes, body);
        Ok(Operand::Nothing)
    }

    /// The constants that the file's first call of a function gives its sizes.
    pub(super) fn sizes_in_calls(&self, name: &str) -> Vec<(Id, Expr)> {
        let calls = self
            .unit
            .surveys
            .iter()
            .flat_map(|survey| survey.calls.iter().map(move |call| (survey, call)));
        let Some((survey, (_, call))) = calls.into_iter().find(|(_, (callee, _))| *callee == name)
        else {
            return Vec::new();
        };
        let mut caller = Function::new(self.unit);
        let mut constant = |name: Option<&'a str>, node| {
            let scopes = caller.scopes.clone();
            let value = caller.value(node).ok().filter(|it| it.expr.as_int().is_some());
            // A refusal leaves the reader wherever it was.
            caller = Function { scopes, ..Function::new(self.unit) };
            name.zip(value.clone())
                .into_iter()
                .for_each(|(name, value)| caller.define(name, Symbol::Constant(value)));
            value.map(|it| it.expr)
        };
        survey.initialized.iter().for_each(|(name, value)| drop(constant(Some(name), value)));
        let sizes = self
            .passed
            .iter()
            .zip(&call.arguments)
            .filter(|(it, _)| self.out.nest[it.id].kind == Kind::Size);
        sizes.filter_map(|(it, argument)| Some((it.id, constant(None, argument)?))).collect()
    }
}
