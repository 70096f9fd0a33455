const INSTEAD: Record<string, string> = {
  Date: 'Use a schema that turns text into a date, such as z.coerce.date(), or send an ISO string or a number',
  BigInt: 'Send it as a string',
  Number: 'Send null or a string for it',
  Undefined: 'Use null, or make the field optional',
  Map: 'Use an object, or an array of pairs',
  Set: 'Use an array',
  Uint8Array: 'Send it as a base64 string',
}

/** Also ends the walk of a value that holds itself. */
const MAX_VALUES = 30_000

/** Names the first part of a value that JSON would change, and what to use in its place. */
export function lostInJson(root: unknown): string | undefined {
  const parts: [path: string, value: unknown][] = [['', root]]
  for (const [path, value] of parts) {
    if (value === null || typeof value === 'string' || typeof value === 'boolean' || Number.isFinite(value)) continue
    const kind = Object.prototype.toString.call(value).slice('[object '.length, -1)
    const maker = kind === 'Object' ? (Object.getPrototypeOf(value)?.constructor?.name ?? kind) : kind
    if (maker !== 'Object' && maker !== 'Array') {
      const what = kind === 'Number' || kind === 'Undefined' ? String(value) : `a ${maker}`
      return `${path || 'the value'} is ${what}, which does not survive JSON. ${INSTEAD[kind] ?? 'Use plain objects, arrays, strings and numbers'}`
    }
    for (const [key, part] of Object.entries(value as object)) {
      // JSON leaves out an undefined field, which a schema seldom minds.
      if (part !== undefined || maker === 'Array') parts.push([path ? `${path}.${key}` : key, part])
    }
    if (parts.length > MAX_VALUES) break
  }
  return undefined
}
