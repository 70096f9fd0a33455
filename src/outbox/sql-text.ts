// What the printed SQL of both databases has in common.
import { createHash } from 'node:crypto'
import { CraftbusError } from '../base/errors.ts'
import { printable } from '../base/text.ts'
import { TABLE, type Trigger } from './table.ts'

export const INSERT = `INSERT INTO ${TABLE} (channel, type, payload)`

/** A backslash means one thing to a client, another to the server, and a third under NO_BACKSLASH_ESCAPES. */
function quote(mark: string, text: string): string {
  if (text !== '' && printable(text) === text && !text.includes('\\'))
    return `${mark}${text.replaceAll(mark, mark + mark)}${mark}`
  throw new CraftbusError('INVALID_ARGUMENT', `"${text}" is empty, or has a backslash or a control character in it`)
}

export const identifier = (name: string): string => quote('`', name)
export const literal = (text: string): string => quote("'", text)

/**
 * The start of a trigger's definition. A trigger is never replaced, since a change made between the drop and the create
 * would go unannounced. So its name stands for all that it does.
 */
export function createTrigger({ table, key, channel, type }: Trigger, event: 'INSERT' | 'UPDATE' | 'DELETE'): string {
  const digest = createHash('sha256').update(JSON.stringify([table, key, channel, type]))
  const name = [
    'craftbus',
    table.replace(/\W/g, '_').slice(0, 36),
    digest.digest('hex').slice(0, 8),
    event.toLowerCase(),
  ]
  return `CREATE TRIGGER IF NOT EXISTS ${name.join('_')} AFTER ${event} ON ${identifier(table)} FOR EACH ROW`
}
