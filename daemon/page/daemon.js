// Requests to the daemon, and its token.

// The page is at the daemon's root, wherever a proxy has put that.
const DAEMON_URL = location.origin + location.pathname.replace(/\/$/, "");
const TOKEN_ITEM = "token of " + DAEMON_URL;

const xmlPolicy = globalThis.trustedTypes?.createPolicy("xml", { createHTML: (text) => text });

// A request's failure. `status` is 0 if there was no reply, and `field` is the key at fault.
class Problem extends Error {
  constructor(status, detail, field) {
    super(detail);
    this.status = status;
    this.field = field;
  }
}

// A browser may forbid storage. The token then lasts until the page is left.
function withStorage(use) {
  try {
    return use(sessionStorage);
  } catch {
    return null;
  }
}

let token = withStorage((storage) => storage.getItem(TOKEN_ITEM)) ?? "";

function setToken(text) {
  token = text;
  withStorage((storage) => storage.setItem(TOKEN_ITEM, text));
}

function parseXml(text) {
  return new DOMParser().parseFromString(xmlPolicy?.createHTML(text) ?? text, "application/xml");
}

// Turns a failure of the network, which says nothing of use, into a Problem.
async function overNetwork(promise) {
  try {
    return await promise;
  } catch {
    throw new Problem(0, `The daemon at ${DAEMON_URL} does not answer. Is it running?`);
  }
}

async function problemOf(reply) {
  const text = await overNetwork(reply.text());
  const type = reply.headers.get("Content-Type");
  if (text && type === "application/problem+json") {
    const { detail, field } = JSON.parse(text);
    return new Problem(reply.status, detail, field);
  }
  const message = type?.includes("xml") && parseXml(text).querySelector("Message")?.textContent;
  return new Problem(reply.status, message || `The reply was ${reply.status} ${reply.statusText}`);
}

// The reply, if it is a success. Otherwise it throws a Problem.
async function ask(path, signal, method = "GET", headers = {}) {
  if (token) headers = { ...headers, Authorization: `Bearer ${token}` };
  const options = { method, headers, signal, cache: "no-store" };
  const reply = await overNetwork(fetch(DAEMON_URL + path, options));
  if (reply.ok) return reply;
  // The reply to a HEAD has no body, so only a GET can say what is wrong.
  if (method === "HEAD" && reply.status !== 401)
    await (await ask(path, signal, "GET", { Range: "bytes=0-0" })).body?.cancel();
  throw await problemOf(reply);
}

async function askText(path, signal) {
  return overNetwork((await ask(path, signal)).text());
}

function tensorPath(spec) {
  return "/v1/tensor?" + queryOf(spec);
}
