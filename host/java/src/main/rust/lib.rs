//! The native methods of the Java class `ebb.Native`, which is their only caller.
//!
//! Java holds numbers, never pointers, and no Java object keeps a view of an engine's memory. So no order of
//! calls from Java can reach an engine's memory that is gone. Buffers that Java frees by hand are its own duty.

mod failure;
mod handles;
mod loads;
mod options;
mod runs;
mod tensors;
mod zip_entry;

use ebb_host::{CancelToken, Memory, Model};
use failure::{Failure, Result, guard};
use jni::objects::{JClass, JLongArray, JObject, JObjectArray, JString};
use jni::sys::{jboolean, jlong};
use jni::{Env, EnvUnowned};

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
extern "system" fn Java_ebb_Native_startEngine(env: EnvUnowned, _: JClass, options: JObject) -> jlong {
    guard(env, |env| {
        let plugin = options::plugin(env, &options)?;
        let engine = plugin.start_with(&options::of_engine(env, &options)?)?;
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
extern "system" fn Java_ebb_Native_engineProviders<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    engine: jlong,
) -> JObjectArray<'local> {
    guard(env, |env| strings(env, &handles::engine(engine)?.info().providers))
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
extern "system" fn Java_ebb_Native_createToken(env: EnvUnowned, _: JClass, engine: jlong) -> jlong {
    guard(env, |_| handles::add(engine, handles::engine(engine)?.cancel_token()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_cancel(env: EnvUnowned, _: JClass, token: jlong) {
    guard(env, |_| match handles::get::<CancelToken>(token) {
        Ok(token) => Ok(token.cancel()?),
        Err(_closed) => Ok(()),
    });
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_release(env: EnvUnowned, _: JClass, handle: jlong) {
    guard(env, |_| {
        handles::release(handle);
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
        let model = handles::get::<Model>(model)?;
        let ports = if inputs { &model.info().inputs } else { &model.info().outputs };
        let texts = ports.iter().flat_map(|port| [port.name.clone(), port.value_type.to_string()]);
        strings(env, &texts.collect::<Vec<_>>())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_modelProviders<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    model: jlong,
) -> JObjectArray<'local> {
    guard(env, |env| strings(env, &handles::get::<Model>(model)?.info().providers))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_isFromSnapshot(env: EnvUnowned, _: JClass, model: jlong) -> jboolean {
    guard(env, |_| Ok(handles::get::<Model>(model)?.info().snapshot))
}

#[unsafe(no_mangle)]
extern "system" fn Java_ebb_Native_modelMemory<'local>(
    env: EnvUnowned<'local>,
    _: JClass,
    model: jlong,
) -> JLongArray<'local> {
    guard(env, |env| figures(env, handles::get::<Model>(model)?.memory()?))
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
