// Loads a trace into Perfetto's own trace processor, and prints the rows of SQL queries as JSON.
//
// Usage: node query.js ENGINE_FOLDER TRACE SQL...
// Each query must give one column of JSON text. The output is an array with the rows of each query.
"use strict";

const fs = require("node:fs");
const path = require("node:path");
const vm = require("node:vm");

// The numbers of Perfetto's trace_processor.proto.
const METHOD = { append: 1, finalize: 2, query: 3 };
const RPC = { message: 1, sequence: 1, request: 2, fatalError: 5, appendData: 101, queryArguments: 103 };
const RESULT = { append: 201, finalize: 212, query: 203 };
const QUERY = { sql: 1, error: 2, batch: 3, strings: 5 };
const CHUNK_BYTES = 1 << 20;

function varint(number) {
  return number < 128 ? [number] : [(number & 127) | 128, ...varint(number >>> 7)];
}

function numberField(field, number) {
  return Buffer.from([...varint(field << 3), ...varint(number)]);
}

function bytesField(field, bytes) {
  return Buffer.concat([Buffer.from([...varint((field << 3) | 2), ...varint(bytes.length)]), bytes]);
}

// The values of one length-delimited field. These messages have no fixed-width fields.
function fieldsOf(message, wanted) {
  const found = [];
  let at = 0;
  const next = () => (message[at] < 128 ? message[at++] : (message[at++] & 127) + 128 * next());
  while (at < message.length) {
    const [tag, number] = [next(), next()];
    if ((tag & 7) === 2) {
      if (tag >>> 3 === wanted) found.push(message.subarray(at, at + number));
      at += number;
    }
  }
  return found;
}

function failOn(errors) {
  const text = errors.join("");
  if (text) throw new Error(text);
}

// The engine is built for a web worker, so it gets a context that looks like one.
async function startEngine(folder) {
  class XMLHttpRequest {
    open(_method, url) {
      this.file = path.join(folder, path.basename(url));
    }
    send() {
      this.response = new Uint8Array(fs.readFileSync(this.file)).buffer;
    }
  }
  const log = new console.Console(process.stderr);
  const worker = { XMLHttpRequest, console: log, Uint8Array, TextDecoder, URL, performance, setTimeout };
  Object.assign(worker, { self: worker, location: { href: "http://localhost/" }, WorkerGlobalScope: class {} });
  worker.crypto = require("node:crypto").webcrypto;
  vm.runInNewContext(fs.readFileSync(path.join(folder, "engine_bundle.js"), "utf8"), worker);
  // The engine sets itself up in a promise.
  await new Promise(setImmediate);

  const replies = [];
  const port = { postMessage: (bytes) => replies.push(bytes) };
  worker.onmessage({ data: port });
  let sequence = 0;
  return (method, ...fields) => {
    const head = [numberField(RPC.sequence, sequence++), numberField(RPC.request, METHOD[method])];
    port.onmessage({ data: bytesField(RPC.message, Buffer.concat([...head, ...fields])) });
    const messages = fieldsOf(Buffer.concat(replies.splice(0)), RPC.message);
    failOn(messages.flatMap((message) => fieldsOf(message, RPC.fatalError)));
    return messages.flatMap((message) => fieldsOf(message, RESULT[method]));
  };
}

function load(call, trace) {
  // The error is the second field of the result of an append, and the first of the final one.
  for (let at = 0; at < trace.length; at += CHUNK_BYTES) {
    const results = call("append", bytesField(RPC.appendData, trace.subarray(at, at + CHUNK_BYTES)));
    failOn(results.flatMap((result) => fieldsOf(result, 2)));
  }
  failOn(call("finalize").flatMap((result) => fieldsOf(result, 1)));
}

function rowsOf(call, sql) {
  const results = call("query", bytesField(RPC.queryArguments, bytesField(QUERY.sql, Buffer.from(sql))));
  failOn(results.flatMap((result) => fieldsOf(result, QUERY.error)));
  const batches = results.flatMap((result) => fieldsOf(result, QUERY.batch));
  const cells = batches.flatMap((batch) => fieldsOf(batch, QUERY.strings)).join("");
  // The rows stay text, since JavaScript would round the nanoseconds.
  return `[${cells.split("\0").slice(0, -1).join(",")}]`;
}

async function main([folder, trace, ...queries]) {
  const call = await startEngine(folder);
  load(call, fs.readFileSync(trace));
  process.stdout.write(`[${queries.map((sql) => rowsOf(call, sql)).join(",")}]\n`);
}

main(process.argv.slice(2));
