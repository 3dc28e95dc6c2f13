//! The native methods that run a model and read its outputs.

use crate::failure::{Result, argument, guard};
use crate::tensors::{self, JavaTensor};
use crate::{given, handles};
use ebb_host::{Adapter, CancelToken, Model, Outputs, Value};
use jni::objects::{JClass, JLongArray, JObject, JObjectArray, JString};
use jni::sys::{jint, jlong};
use jni::{Env, EnvUnowned, JValue, jni_sig, jni_str};
use std::sync::Arc;
use std::time::Duration;

/// An `ebb.Port`.
struct Port {
    name: String,
    tensor: Option<JavaTensor>,
    value: Option<Arc<Value>>,
    keep: bool,
}

impl Port {
    fn read(env: &mut Env, port: &JObject) -> Result<Self> {
        let name = env.get_field(port, jni_str!("name"), jni_sig!("Ljava/lang/String;"))?.l()?;
        let tensor = env.get_field(port, jni_str!("tensor"), jni_sig!("Lebb/Tensor;"))?.l()?;
        Ok(Self {
            name: env.cast_local::<JString>(name)?.try_to_string(env)?,
            tensor: (!tensor.is_null()).then(|| JavaTensor::read(env, &tensor)).transpose()?,
            value: handles::optional(env.get_field(port, jni_str!("value"), jni_sig!("J"))?.j()?)?,
            keep: env.get_field(port, jni_str!("keep"), jni_sig!("Z"))?.z()?,
        })
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.tensor.as_ref().zip(other.tensor.as_ref()).is_some_and(|(one, other)| one.overlaps(other))
    }
}

/// Refuses an output buffer that overlaps any other tensor of the run. In Rust, the borrow rules see to this.
fn check_disjoint(ports: &[Port], input_count: usize) -> Result<()> {
    for (index, output) in ports.iter().enumerate().skip(input_count) {
        if let Some(other) = ports[..index].iter().find(|other| other.overlaps(output)) {
            let message = format!("the buffer of output {:?} overlaps that of {:?}", output.name, other.name);
            return Err(argument(message));
        }
    }
    Ok(())
}

/// Reads each element in a frame of its own, so that local references do not pile up.
pub fn read_all<T>(
    env: &mut Env,
    array: &JObjectArray,
    read: impl for<'frame> Fn(&mut Env<'frame>, JObject<'frame>) -> Result<T>,
) -> Result<Vec<T>> {
    let read_one = |env: &mut Env, index| {
        env.with_local_frame(8, |env| {
            let element = array.get_element(env, index)?;
            read(env, element)
        })
    };
    (0..array.len(env)?).map(|index| read_one(env, index)).collect()
}

pub fn read_strings(env: &mut Env, array: &JObjectArray) -> Result<Vec<String>> {
    read_all(env, array, |env, text| Ok(env.cast_local::<JString>(text)?.try_to_string(env)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_runModel<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    model: jlong,
    ports: JObjectArray,
    input_count: jint,
    timeout_nanos: jlong,
    token: jlong,
    setting_keys: JObjectArray,
    setting_values: JObjectArray,
    adapters: JLongArray,
) -> JObjectArray<'local> {
    guard(env, |env| {
        let (model, engine) = handles::with_engine::<Model>(model)?;
        let ports = read_all(env, &ports, |env, port| Port::read(env, &port))?;
        check_disjoint(&ports, input_count as usize)?;
        let (inputs, chosen) = ports.split_at(input_count as usize);
        let token = handles::optional::<CancelToken>(token)?;
        let (keys, values) = (read_strings(env, &setting_keys)?, read_strings(env, &setting_values)?);
        let adapters = tensors::read_longs(env, &adapters)?.into_iter().map(handles::get::<Adapter>);
        let adapters = adapters.collect::<Result<Vec<_>>>()?;

        let mut request = model.request();
        for Port { name, tensor, value, .. } in inputs {
            if let Some(tensor) = tensor {
                // SAFETY: the Java array of ports keeps the buffer alive, and no output overlaps an input.
                request.input(name, unsafe { tensor.view() }?);
            } else if let Some(value) = value {
                request.input(name, &**value);
            }
        }
        for Port { name, tensor, .. } in chosen {
            match tensor {
                // SAFETY: the Java array of ports keeps the buffer alive, and it overlaps no other.
                Some(tensor) => request.output_into(name, unsafe { tensor.buffer() }?),
                None => request.output(name),
            };
        }
        for (key, value) in keys.iter().zip(&values) {
            request.setting(key, value);
        }
        for adapter in &adapters {
            request.adapter(adapter);
        }
        if let Some(token) = &token {
            request.token(token);
        }
        if let Some(nanos) = given(timeout_nanos) {
            request.timeout(Duration::from_nanos(nanos));
        }
        to_java(env, engine, &request.run()?, chosen)
    })
}

/// Kept outputs get their numbers last, so that a copy that fails leaves none open.
fn to_java<'local>(
    env: &mut Env<'local>,
    engine: jlong,
    outputs: &Outputs,
    chosen: &[Port],
) -> Result<JObjectArray<'local>> {
    let array = tensors::objects(env, chosen.iter(), |env, port| match port {
        Port { tensor: None, keep: false, name, .. } => tensors::to_java(env, &outputs.value(name)?),
        _ => Ok(JObject::null()),
    })?;
    for (index, port) in chosen.iter().enumerate().filter(|(_, port)| port.keep) {
        let number = handles::add(engine, outputs.value(&port.name)?)?;
        let value = env.new_object(jni_str!("ebb/Value"), jni_sig!("(J)V"), &[JValue::Long(number)])?;
        array.set_element(env, index, &value)?;
        env.delete_local_ref(value);
    }
    Ok(array)
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_copyValue<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    value: jlong,
) -> JObject<'local> {
    guard(env, |env| tensors::to_java(env, &*handles::get::<Value>(value)?))
}
