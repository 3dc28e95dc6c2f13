//! The native methods of the Java class `ebb.Native`, which is their only caller.
//!
//! Java holds numbers, never pointers, and no Java object keeps a view of an engine's memory. So no order of
//! calls from Java can reach an engine's memory that is gone. Buffers that Java frees by hand are its own duty.

mod failure;
mod handles;
mod tensors;
mod zip_entry;

use ebb_host::{EngineOptions, Memory, ModelOptions, Plugin};
use failure::{Failure, Result, guard};
use jni::objects::{JClass, JLongArray, JObject, JObjectArray, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};
use std::fs::File;
use std::time::Duration;
use tensors::JavaTensor;

fn optional(env: &Env, text: &JString) -> Result<Option<String>> {
    Ok((!text.is_null()).then(|| text.try_to_string(env)).transpose()?)
}

fn strings<'local>(env: &mut Env<'local>, texts: &[String]) -> Result<JObjectArray<'local>> {
    tensors::objects(env, texts.iter(), |env, text| Ok(JString::from_str(env, text)?.into()))
}

/// In the order of `Native.memoryFields`. No limit is the largest number.
fn figures<'local>(env: &mut Env<'local>, memory: Memory) -> Result<JLongArray<'local>> {
    let to_long =
        |figure: Option<u64>| figure.and_then(|figure| figure.try_into().ok()).unwrap_or(jlong::MAX);
    tensors::longs(env, memory.fields().map(|(_, figure)| to_long(figure)).collect::<Vec<_>>())
}

/// Java refuses negative counts, so a negative number means that none was given.
fn given(number: jlong) -> Option<u64> {
    number.try_into().ok()
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_start(
    env: EnvUnowned,
    _: JClass,
    plugin: JString,
    runtime: JString,
    threads: jint,
    memory_limit: jlong,
) -> jlong {
    guard(env, |env| {
        let mut options = EngineOptions::new().threads(threads as u32);
        if let Some(path) = optional(env, &runtime)? {
            options = options.runtime(path);
        }
        if let Some(bytes) = given(memory_limit) {
            options = options.memory_limit(bytes);
        }
        let plugin = optional(env, &plugin)?.map_or_else(Plugin::load, Plugin::open)?;
        let engine = plugin.start_with(&options)?;
        Ok(handles::add_engine(plugin, engine))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_unload(env: EnvUnowned, _: JClass, engine: jlong) -> jboolean {
    guard(env, |_| Ok(handles::unload(engine)?.is_gone()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_runtimeVersion<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    engine: jlong,
) -> JString<'local> {
    guard(env, |env| Ok(JString::from_str(env, &handles::engine(engine)?.info().runtime_version)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_engineMemory<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    engine: jlong,
) -> JLongArray<'local> {
    guard(env, |env| figures(env, handles::engine(engine)?.memory()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_memoryFields<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
) -> JObjectArray<'local> {
    let names: Vec<_> = Memory::default().fields().map(|(name, _)| name.to_owned()).collect();
    guard(env, |env| strings(env, &names))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_trim(env: EnvUnowned, _: JClass, engine: jlong) {
    guard(env, |_| Ok(handles::engine(engine)?.trim()?));
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_load(
    env: EnvUnowned,
    _: JClass,
    engine: jlong,
    path: JString,
    offset: jlong,
    length: jlong,
    map_weights: jboolean,
    cache_dir: JString,
    data_dir: JString,
    threads: jint,
    memory_limit: jlong,
) -> jlong {
    guard(env, |env| {
        let mut options = ModelOptions::new().threads(threads as u32);
        if let Some(folder) = optional(env, &cache_dir)? {
            options = options.cache_dir(folder);
        }
        if let Some(folder) = optional(env, &data_dir)? {
            options = options.data_dir(folder);
        }
        if let Some(bytes) = given(memory_limit) {
            options = options.memory_limit(bytes);
        }
        if map_weights {
            // SAFETY: `ModelOptions.mapWeights` passes the same duty on to its Java caller.
            options = unsafe { options.map_weights() };
        }
        let owner = handles::engine(engine)?;
        let path = path.try_to_string(env)?;
        let model = match given(offset).zip(given(length)) {
            None => owner.load_with(path, &options)?,
            Some((offset, length)) => {
                let file = File::open(&path).map_err(|error| failure::io(&path, &error))?;
                owner.loader(&options).region(file, offset, length)?
            }
        };
        handles::add_model(engine, model)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_release(env: EnvUnowned, _: JClass, model: jlong) {
    guard(env, |_| {
        handles::release(model);
        Ok(())
    });
}

/// Each port's name, then its type.
#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_ports<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    model: jlong,
    inputs: jboolean,
) -> JObjectArray<'local> {
    guard(env, |env| {
        let model = handles::model(model)?;
        let ports = if inputs { &model.info().inputs } else { &model.info().outputs };
        let texts = ports.iter().flat_map(|port| [port.name.clone(), port.value_type.to_string()]);
        strings(env, &texts.collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_modelMemory<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    model: jlong,
) -> JLongArray<'local> {
    guard(env, |env| figures(env, handles::model(model)?.memory()?))
}

/// `names` and `tensors` hold the inputs, then the chosen outputs, whose tensor is a buffer or null. Gives
/// each chosen output's value, or null if it has a buffer.
#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_run<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    model: jlong,
    names: JObjectArray<JString>,
    tensors: JObjectArray,
    input_count: jint,
    timeout_nanos: jlong,
) -> JObjectArray<'local> {
    guard(env, |env| {
        let model = handles::model(model)?;
        let input_count = input_count as usize;
        let mut ports = Vec::new();
        for index in 0..names.len(env)? {
            ports.push(env.with_local_frame(8, |env| -> Result<_> {
                let name = names.get_element(env, index)?.try_to_string(env)?;
                let tensor = tensors.get_element(env, index)?;
                Ok((name, (!tensor.is_null()).then(|| JavaTensor::read(env, &tensor)).transpose()?))
            })?);
        }
        tensors::check_disjoint(&ports, input_count)?;

        let mut request = model.request();
        for (index, (name, tensor)) in ports.iter().enumerate() {
            match tensor {
                // SAFETY: the array `tensors` keeps the Java buffers alive, and no output overlaps an input.
                Some(tensor) if index < input_count => request.input(name, unsafe { tensor.view() }?),
                // SAFETY: the array `tensors` keeps the Java buffer alive, and it overlaps no other.
                Some(tensor) => request.output_into(name, unsafe { tensor.buffer() }?),
                None => request.output(name),
            };
        }
        if let Some(nanos) = given(timeout_nanos) {
            request.timeout(Duration::from_nanos(nanos));
        }
        let outputs = request.run()?;
        tensors::objects(env, ports[input_count..].iter(), |env, (name, buffer)| match buffer {
            Some(_) => Ok(JObject::null()),
            None => tensors::to_java(env, &outputs.value(name)?),
        })
    })
}

/// The offset and the length of a stored entry.
#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_findZipEntry<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    zip: JString,
    name: JString,
) -> JLongArray<'local> {
    guard(env, |env| {
        let path = zip.try_to_string(env)?;
        let name = name.try_to_string(env)?;
        let region =
            zip_entry::find(&path, &name).map_err(|problem| Failure::Zip(format!("{path} {problem}")))?;
        tensors::longs(env, [region.offset as jlong, region.length as jlong])
    })
}
