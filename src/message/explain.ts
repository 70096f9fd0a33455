import { isBlank, MAX_MESSAGE_BYTES } from './message.ts'
import { readUtf, utfEnd } from './modified-utf8.ts'
import { readTrailer, type Trailer } from './trailer.ts'

export interface Explanation {
  valid: boolean
  /** The strings that could be read. `end` is the offset after each. */
  fields: { name: string; start: number; end: number; text: string }[]
  /** Bytes after the payload. */
  trailing?: number
  trailer?: Trailer | undefined
  problem?: { offset: number; reason: string }
}

/** Says what `Message.decode` makes of these bytes, and where they stop being valid. */
export function explain(data: Buffer): Explanation {
  const fields: Explanation['fields'] = []
  const invalid = (offset: number, reason: string): Explanation => ({
    valid: false,
    fields,
    problem: { offset, reason },
  })
  let start = 0
  for (const name of ['type', 'origin', 'payload']) {
    if (start + 2 > data.length) return invalid(start, `the bytes end before the two-byte length of the ${name}`)
    const end = utfEnd(data, start)
    if (end > data.length) {
      return invalid(start, `the ${name} claims ${end - start - 2} bytes, but only ${data.length - start - 2} follow`)
    }
    const text = readUtf(data, start, end)
    if (typeof text === 'number') {
      const hint = (data[text] as number) >= 0xf0 ? ' (Java writes an emoji as two three-byte halves)' : ''
      return invalid(text, `the ${name} is not modified UTF-8${hint}`)
    }
    fields.push({ name, start, end, text })
    if (name === 'type' && isBlank(text)) return invalid(start, 'the type is blank')
    start = end
  }
  if (data.length > MAX_MESSAGE_BYTES) {
    return invalid(MAX_MESSAGE_BYTES, `${data.length} bytes is over the limit of ${MAX_MESSAGE_BYTES}`)
  }
  return { valid: true, fields, trailing: data.length - start, trailer: readTrailer(data) }
}
