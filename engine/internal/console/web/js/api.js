// Calls the admin API, and keeps its token for as long as the tab is open.

const tokenKey = "weir.token";
const patienceMilliseconds = 30_000;

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (value) => sessionStorage.setItem(tokenKey, value),
  forget: () => sessionStorage.removeItem(tokenKey),
};

// refusals has a "refused" event when the broker turns the kept token away.
export const refusals = new EventTarget();

export class ApiError extends Error {
  // The status is 0 if nothing answered.
  constructor(status, message) {
    super(message);
    this.status = status;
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

export async function call(method, path, parameters = {}, bearer = token.get()) {
  let response, text;
  try {
    response = await fetch(`api/v1${path}${query(parameters)}`, {
      method,
      headers: { Authorization: `Bearer ${utf8(bearer ?? "")}` },
      signal: AbortSignal.timeout(patienceMilliseconds),
    });
    text = await response.text();
  } catch {
    throw new ApiError(0, "The broker does not answer.");
  }
  if (response.status === 401 && bearer === token.get()) refusals.dispatchEvent(new Event("refused"));
  let body;
  try {
    body = JSON.parse(text);
  } catch {
    throw new ApiError(response.status, `The answer, with status ${response.status}, is not from the broker's API.`);
  }
  if (!response.ok) throw new ApiError(response.status, sentence(body.error ?? `status ${response.status}`));
  return body;
}

function sentence(cause) {
  return `${cause.replace(/^(the|there|this|no) /, (word) => word[0].toUpperCase() + word.slice(1))}.`;
}

// callSession puts the client id in the query, since a browser would resolve "." and
// ".." in a path however they were encoded.
export function callSession(method, id, operation = "", parameters = {}) {
  return call(method, `/sessions/-${operation}`, { id, ...parameters });
}
