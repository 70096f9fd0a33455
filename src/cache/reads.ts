// The user's `load` or `loadMany`, as one kind of function.
import { CraftbusError } from '../base/errors.ts'
import { groupBy } from '../base/group-by.ts'
import { clip } from '../base/text.ts'
import { looseForm } from './keys.ts'

/** A `Map` fits. Written like this, a cache's type takes in the `undefined` of a missing key. */
export interface Rows<Value> {
  get(key: string): Value
}

export type Read<Value> = (keys: string[]) => Promise<Rows<Value>>

export function readOneByOne<Value>(load: (key: string) => Value | PromiseLike<Value>): Read<Value> {
  return async ([key]) => {
    const value = await load(key as string)
    return { get: () => value }
  }
}

export function readInBatches<Value>(
  loadMany: (keys: string[]) => Rows<Value> | PromiseLike<Rows<Value>>,
): Read<Value> {
  const read: Read<Value> = async (keys) => {
    const rows = await loadMany([...keys])
    if (typeof rows?.get !== 'function')
      throw new CraftbusError('INVALID_ARGUMENT', 'loadMany must return a Map by key')
    if (!(rows instanceof Map)) return rows
    const [first = ''] = rows.keys()
    if (typeof first !== 'string')
      throw new CraftbusError(
        'INVALID_ARGUMENT',
        `loadMany's Map must have the keys as strings, not of type ${typeof first}`,
      )
    const missing = keys.filter((key) => !rows.has(key))
    return missing.length === 0 ? rows : respelt(rows, keys, missing, read)
  }
  return read
}

/** A database that ignores case answers `alex` with the row of `Alex`. That must not pass for "no row". */
async function respelt<Value>(
  rows: Map<string, Value>,
  keys: string[],
  missing: string[],
  read: Read<Value>,
): Promise<Rows<Value>> {
  const [asked, returned] = [groupBy(keys, looseForm), groupBy(rows.keys(), (key) => looseForm(String(key)))]
  const answersOnlyWhatWasAsked = [...returned.keys()].every((form) => asked.has(form))
  const found = new Map(rows)
  for (const key of missing) {
    const form = looseForm(key)
    const [spelling, ...others] = returned.get(form) ?? []
    if (spelling === undefined) continue
    // The row may be another key's alone.
    if (asked.get(form)?.length !== 1) found.set(key, (await read([key])).get(key))
    else if (others.length === 0 && answersOnlyWhatWasAsked) found.set(key, rows.get(spelling) as Value)
    else {
      const [wanted, given] = [key, spelling].map((text) => JSON.stringify(clip(text, 100)))
      throw new CraftbusError(
        'INVALID_ARGUMENT',
        `loadMany was asked for ${wanted}, and returned ${given} among other rows. Spell keys as asked`,
      )
    }
  }
  return found as Rows<Value>
}
