// Calls the admin API, and keeps its token for as long as the tab is open.

const tokenKey = "weir.token";
const patienceMilliseconds = 30_000;

export const noAnswer = "The broker does not answer.";

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

// refusals has a "refused" event when the broker turns the kept token away.
export const refusals = new EventTarget();

// A cluster's node warns of an answer that lacks another node, or may be out of date.
const warningHeader = "Weir-Warning";
const warningMilliseconds = 6000;
let warned = { until: 0 };

// recentWarning outlasts the pause between a page's requests.
export const recentWarning = () => Date.now() < warned.until && warned.text;

export class ApiError extends Error {
  // The status is 0 if nothing answered. ofCluster says that the node runs, and that the
  // cause lies in its cluster.
  constructor(status, message, ofCluster = false) {
    super(message);
    this.status = status;
    this.ofCluster = ofCluster;
  }

  // outage says that the same request may succeed later.
  get outage() {
    return [0, 502, 503, 504].includes(this.status);
  }
}

// query leaves out the parameters that have no value.
export function query(parameters) {
  const text = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  return text && `?${text}`;
}

// A header takes bytes, each as one character.
function utf8(text) {
  return String.fromCharCode(...new TextEncoder().encode(text));
}

// exchange makes a request, and returns the answer with its body as a Blob. It
// gives up on a broker that is silent, not on a long answer that is still coming.
async function exchange(method, path, parameters, { bearer = token.get(), body, slow } = {}) {
  const silence = new AbortController();
  let timer;
  const heard = () => {
    clearTimeout(timer);
    if (!slow) timer = setTimeout(() => silence.abort(), patienceMilliseconds);
  };
  try {
    heard();
    const response = await fetch(`api/v1${path}${query(parameters)}`, {
      method,
      headers: { Authorization: `Bearer ${utf8(bearer ?? "")}`, ...(body && { "Content-Type": "application/json" }) },
      body: body && JSON.stringify(body),
      signal: silence.signal,
    });
    const reader = response.body.getReader();
    const parts = [];
    for (let part = await reader.read(); !part.done; part = await reader.read()) {
      parts.push(part.value);
      heard();
    }
    if (response.status === 401 && bearer === token.get()) refusals.dispatchEvent(new Event("refused"));
    return { response, content: new Blob(parts, { type: "application/octet-stream" }) };
  } catch {
    throw new ApiError(0, noAnswer);
  } finally {
    clearTimeout(timer);
  }
}

async function decode({ response, content }) {
  let body;
  try {
    body = JSON.parse(await content.text());
  } catch {
    throw new ApiError(response.status, `The answer, with status ${response.status}, is not from the broker's API.`);
  }
  const warning = response.headers.get(warningHeader);
  if (!response.ok) throw new ApiError(response.status, sentence(body.error ?? `status ${response.status}`), Boolean(warning));
  if (warning) warned = { text: sentence(warning), until: Date.now() + warningMilliseconds };
  return body;
}

export async function call(method, path, parameters = {}, options = {}) {
  return decode(await exchange(method, path, parameters, options));
}

export const send = (method, path, parameters, body) => call(method, path, parameters, { body });

// sendSlow is for work that may take the broker minutes, and that it would give up if the
// console stopped waiting.
export const sendSlow = (method, path, parameters, body) => call(method, path, parameters, { body, slow: true });

// orAbsent catches the error for a thing that does not exist.
export function orAbsent(error) {
  if (error.status !== 404) throw error;
}

// fetchBytes returns the body of an answer that is not JSON, as a Blob.
export async function fetchBytes(path, parameters) {
  const answer = await exchange("GET", path, parameters);
  return answer.response.ok ? answer.content : decode(answer);
}

function sentence(cause) {
  return `${cause.replace(/^(the|there|this|no) /, (word) => word[0].toUpperCase() + word.slice(1))}.`;
}

// callSession puts the client id in the query, since a browser would resolve "." and
// ".." in a path however they were encoded.
export function callSession(method, id, operation = "", parameters = {}) {
  return call(method, `/sessions/-${operation}`, { id, ...parameters });
}

// callAccount does the same for a name among the "users" or the "roles".
export function callAccount(method, kind, name, parameters = {}, body = undefined) {
  return send(method, `/${kind}/-`, { name, ...parameters }, body);
}
