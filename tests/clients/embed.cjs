// An ordinary user of onnxruntime-node: embeds sentences, several at once and in worker threads too, and prints every
// bit of each answer as a hash.

const { createHash } = require('node:crypto');
const { once } = require('node:events');
const { readFileSync } = require('node:fs');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');
const ort = require('onnxruntime-node');

async function embed(session, length) {
  const ids = Array.from({ length }, (_, index) => BigInt(1000 + 37 * index));
  const tensor = (values) => new ort.Tensor('int64', BigInt64Array.from(values), [1, length]);
  const { last_hidden_state: output } = await session.run({
    input_ids: tensor(ids),
    attention_mask: tensor(ids.map(() => 1n)),
    token_type_ids: tensor(ids.map(() => 0n)),
  });
  return `${output.dims} ${createHash('sha256').update(output.data).digest('hex')}`;
}

async function main([minilm]) {
  const session = await ort.InferenceSession.create(minilm, { intraOpNumThreads: 2 });
  console.log(session.inputNames, session.outputMetadata);
  console.log(await Promise.all([8, 64, 200].map((length) => embed(session, length))));
  await embed(session, 600).catch((error) => console.log(error.message));
  await session.release();
  for (let round = 0; round < 2; round++) {
    const worker = new Worker(__filename, { workerData: minilm });
    const [[answer]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
    console.log(answer);
  }
}

// Its session is never released.
async function inWorker(minilm) {
  const session = await ort.InferenceSession.create(readFileSync(minilm), { intraOpNumThreads: 2 });
  parentPort.postMessage(await embed(session, 16));
}

isMainThread ? main(process.argv.slice(2)) : inWorker(workerData);
