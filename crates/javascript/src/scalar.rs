//! Calls of scalar functions. The first argument is the handle, and the others are the user's.

use arrow::array::ArrayRef;
use collet_functions::{Body, Call, Function};
use collet_types::{Result, Value, values_to_array};
use rquickjs::function::Rest;

use crate::instance::{Entered, Outcome, exceeded};
use crate::sandbox::Script;

/// Runs once for each row that reaches it, and for no other.
pub static SCALAR: Function =
    Function::new("$JAVASCRIPT(INT64, ANY...)", Body::Scalar(evaluate)).volatile();

/// For a deterministic function of constants, which need run only once.
pub static CONSTANT: Function =
    Function::new("$JAVASCRIPT_CONSTANT(INT64, ANY...)", Body::Scalar(evaluate));

fn evaluate(call: &Call<'_>) -> Result<ArrayRef> {
    let script = Script::find(&call.value(0, 0))?;
    let instance = script.take_instance()?;
    let values = instance.enter(&script, |js| each_row(js, call));
    if values.as_ref().err().is_none_or(|error| error.is_value_error) {
        script.give_back(instance);
    }
    Ok(values_to_array(&values?, call.return_type))
}

fn each_row(js: &Entered, call: &Call<'_>) -> Result<Vec<Value>> {
    let function = js.attempt(|| js.function("scalar"))?;
    let (mut values, mut bytes) = (Vec::with_capacity(call.rows), 0);
    for row in 0..call.rows {
        let outcome = js.attempt(|| {
            let argument = |index| js.to_js(&call.value(index, row), &call.arg_types[index]);
            let arguments = (1..call.args.len()).map(argument).collect::<Outcome<_>>()?;
            js.result(function.call((Rest::<rquickjs::Value>(arguments),))?, call.return_type)
        });
        let (value, size) = match outcome {
            Err(error) if call.safe && error.is_value_error => (Value::Null, 0),
            outcome => outcome?,
        };
        bytes += size;
        if bytes > call.byte_limit {
            let name = js.script.signature();
            return Err(exceeded(format!("the results of {name} for one batch are too large")));
        }
        values.push(value);
    }
    Ok(values)
}
