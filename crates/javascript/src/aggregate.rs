//! Calls of aggregates. The arguments are a struct of the aggregated ones, the handle, and then
//! those that are `NOT AGGREGATE`.
//!
//! The states of recently used groups are objects in the interpreter. The others are kept as text,
//! so that the number of groups does not count towards the script's memory.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use collet_functions::aggregate::{Accumulator, AggregateBody, Binding, Over};
use collet_functions::{Body, Function};
use collet_types::{Error, Result, Type, Value, ValueError, values_to_array};

use crate::instance::{Entered, Instance, Outcome};
use crate::sandbox::Script;

const MAX_LOADED_GROUPS: usize = 1 << 15;
/// A guess, since measuring would walk the heap.
const LOADED_GROUP_BYTES: usize = 256;

pub static AGGREGATE: Function = Function::new(
    "$JAVASCRIPT_AGGREGATE(ANY, INT64, ANY...)",
    Body::Aggregate(AggregateBody {
        allows_null_handling: true,
        over: Over::Forbidden,
        ..AggregateBody::new(create)
    }),
);

#[derive(Clone, Default)]
enum State {
    #[default]
    Empty,
    Loaded,
    Saved(String),
    /// The message, which only `finish` may raise.
    Failed(String),
}

#[derive(Default)]
struct Groups {
    states: Vec<State>,
    loaded: Vec<usize>,
    saved_bytes: usize,
}

struct Aggregator {
    script: Arc<Script>,
    /// Taken at the first use.
    instance: Option<Instance>,
    row_type: Type,
    constants: Vec<(Value, Type)>,
    return_type: Type,
    skips_nulls: bool,
    groups: Groups,
}

fn create(binding: &Binding<'_>) -> Result<Box<dyn Accumulator>> {
    let constant = |index| binding.constant("a JavaScript aggregate", index);
    let typed = |index: usize| Ok((constant(index)?.clone(), binding.arg_types[index].clone()));
    Ok(Box::new(Aggregator {
        script: Script::find(constant(1)?)?,
        instance: None,
        row_type: binding.arg_types[0].clone(),
        constants: (2..binding.arg_types.len()).map(typed).collect::<Result<_>>()?,
        return_type: binding.return_type.clone(),
        skips_nulls: binding.ignore_nulls.unwrap_or(true),
        groups: Groups::default(),
    }))
}

impl Groups {
    fn set(&mut self, group: usize, state: State) -> State {
        let bytes = |state: &State| match state {
            State::Saved(text) | State::Failed(text) => text.len(),
            _ => 0,
        };
        self.saved_bytes = self.saved_bytes + bytes(&state) - bytes(&self.states[group]);
        std::mem::replace(&mut self.states[group], state)
    }

    /// Records what became of a group. Only an error that no row caused is returned.
    fn settle(&mut self, group: usize, outcome: Result<State>) -> Result<()> {
        match outcome {
            Err(error) if error.is_value_error => self.set(group, State::Failed(error.message)),
            outcome => self.set(group, outcome?),
        };
        Ok(())
    }

    /// Runs `change` on the group's state in the interpreter, unless the group has failed.
    fn change(
        &mut self,
        js: &Entered,
        group: usize,
        change: impl FnOnce() -> Outcome<()>,
    ) -> Result<()> {
        if self.loaded.len() >= MAX_LOADED_GROUPS {
            self.save_all(js)?;
        }
        let outcome = match &self.states[group] {
            State::Failed(_) => return Ok(()),
            State::Loaded => js.attempt(change),
            state => {
                self.loaded.push(group);
                js.attempt(|| js.call("load", (group, state.saved())).and_then(|()| change()))
            }
        };
        self.settle(group, outcome.map(|()| State::Loaded))
    }

    fn save_all(&mut self, js: &Entered) -> Result<()> {
        for group in std::mem::take(&mut self.loaded) {
            if let State::Loaded = self.states[group] {
                self.settle(group, js.attempt(|| js.call("unload", (group,))).map(State::Saved))?;
            }
        }
        Ok(())
    }
}

impl State {
    fn saved(&self) -> Option<&str> {
        if let State::Saved(text) = self { Some(text) } else { None }
    }

    fn failure(&self) -> Option<&str> {
        if let State::Failed(message) = self { Some(message) } else { None }
    }
}

impl Aggregator {
    fn enter<T>(
        &mut self,
        group_count: usize,
        work: impl for<'js> FnOnce(&Entered<'_, 'js>, &mut Groups) -> Result<T>,
    ) -> Result<T> {
        let states = &mut self.groups.states;
        states.resize(group_count.max(states.len()), State::Empty);
        let instance = match self.instance.take() {
            Some(instance) => instance,
            None => self.begin()?,
        };
        let outcome = instance.enter(&self.script, |js| work(js, &mut self.groups));
        if outcome.as_ref().err().is_none_or(|error| error.is_value_error) {
            self.instance = Some(instance);
        }
        outcome
    }

    fn begin(&self) -> Result<Instance> {
        let instance = self.script.take_instance()?;
        let constants = self.constants.iter().map(|(value, ty)| (value, ty));
        instance.enter(&self.script, |js| {
            js.attempt(|| js.call::<()>("begin", (js.array(constants)?,)))
        })?;
        Ok(instance)
    }
}

impl Drop for Aggregator {
    fn drop(&mut self) {
        self.instance.take().into_iter().for_each(|instance| self.script.give_back(instance));
    }
}

impl Accumulator for Aggregator {
    fn update(&mut self, args: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        let (row_type, skips_nulls) = (self.row_type.clone(), self.skips_nulls);
        let fields = row_type.fields().unwrap_or_default();
        self.enter(group_count, |js, states| {
            let add = js.attempt(|| js.function("add"))?;
            for (row, &group) in groups.iter().enumerate() {
                let row = Value::from_array(&args[0], row, &row_type);
                if skips_nulls && row.children().iter().any(Value::is_null) {
                    continue;
                }
                let values = row.children().iter().zip(fields.iter().map(|field| &field.ty));
                states.change(js, group, || Ok(add.call((group, js.array(values)?))?))?;
            }
            Ok(())
        })
    }

    fn merge(&mut self, states: &[ArrayRef], groups: &[usize], group_count: usize) -> Result<()> {
        let partials = states[0].as_string_view().iter().zip(states[1].as_string_view());
        self.enter(group_count, |js, own| {
            for (partial, &group) in partials.zip(groups) {
                match (partial, &own.states[group]) {
                    ((_, Some(message)), _) => _ = own.set(group, State::Failed(message.into())),
                    ((Some(text), _), State::Empty) => {
                        _ = own.set(group, State::Saved(text.into()))
                    }
                    ((Some(text), _), _) => {
                        own.change(js, group, || js.call("merge", (group, text)))?;
                    }
                    ((None, None), _) => {}
                }
            }
            Ok(())
        })
    }

    fn state(&mut self, groups: Range<usize>) -> Result<Vec<ArrayRef>> {
        self.enter(groups.end, |js, own| own.save_all(js))?;
        let column = |text: fn(&State) -> Option<&str>| -> ArrayRef {
            Arc::new(StringViewArray::from_iter(
                self.groups.states[groups.clone()].iter().map(text),
            ))
        };
        Ok(vec![column(State::saved), column(State::failure)])
    }

    fn finish(&mut self, groups: Range<usize>) -> Result<ArrayRef> {
        let ty = self.return_type.clone();
        let values = self.enter(groups.end, |js, own| {
            own.save_all(js)?;
            let finalize = |state: &State| match state.failure() {
                Some(message) => Err(Error::from(ValueError::new(message))),
                None => {
                    js.attempt(|| Ok(js.result(js.call("finalize", (state.saved(),))?, &ty)?.0))
                }
            };
            own.states[groups].iter().map(finalize).collect::<Result<Vec<_>>>()
        })?;
        Ok(values_to_array(&values, &ty))
    }

    fn allocated_bytes(&self) -> usize {
        let Groups { states, loaded, saved_bytes } = &self.groups;
        states.capacity() * size_of::<State>() + loaded.len() * LOADED_GROUP_BYTES + saved_bytes
    }
}
