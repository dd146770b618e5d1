// Checks each object in the files named against its schema, and that it has no field beyond that.
const fs = require("fs");
const YAML = require("yaml");

// The schemas let unknown fields pass, and so would miss a slip in a field's name. A validator
// reads each field that it knows, so `unread` ends up with the others.
function watched(value, path, unread) {
  if (value === null || typeof value !== "object") return value;
  const copy = Array.isArray(value) ? [] : {};
  for (const [name, item] of Object.entries(value)) {
    const inner = watched(item, `${path}.${name}`, unread);
    const get = () => (unread.delete(`${path}.${name}`), inner);
    unread.add(`${path}.${name}`);
    Object.defineProperty(copy, name, { get, enumerable: true });
  }
  return copy;
}

function flawsOf(object) {
  const { apiVersion, kind } = object;
  const model = require(`kubernetes-models/${apiVersion}/${kind}`)[kind];
  const unread = new Set();
  try {
    model.prototype.validate.call(watched(object, kind, unread));
  } catch (error) {
    return [error.message];
  }
  return [...unread].map((path) => `${path} is unknown`);
}

for (const container of [{ name: 7 }, { name: "a", livenessProbe: { periodSecond: 1 } }]) {
  if (flawsOf({ apiVersion: "v1", kind: "Pod", spec: { containers: [container] } }).length === 0)
    throw new Error(`the check passes a bad container: ${JSON.stringify(container)}`);
}

for (const file of process.argv.slice(2)) {
  for (const document of YAML.parseAllDocuments(fs.readFileSync(file, "utf8"))) {
    const object = document.toJS();
    const flaws = [...document.errors.map(String), ...flawsOf(object)];
    console.log(`${object.kind} ${object.metadata.name}: ${flaws.join("; ") || "valid"}`);
    if (flaws.length > 0) process.exitCode = 1;
  }
}
