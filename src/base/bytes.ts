/** The same memory, with Buffer's methods. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

/** Splits a list of names into parts whose JSON takes about `maxBytes` at most. */
export function* inParts(names: Iterable<string>, maxBytes: number): Generator<string[]> {
  let part: string[] = []
  let bytes = 0
  for (const name of names) {
    const size = Buffer.byteLength(name) + 3
    if (part.length > 0 && bytes + size > maxBytes) {
      yield part
      part = []
      bytes = 0
    }
    part.push(name)
    bytes += size
  }
  yield part
}
