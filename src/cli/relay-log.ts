import { destination, pino } from 'pino'
import type { Logger } from '../base/logger.ts'
import { printable } from '../base/text.ts'

/** Held while nothing reads standard output. Later lines are dropped, because waiting would freeze every player. */
const MAX_UNWRITTEN_BYTES = 4 * 1024 * 1024

export function relayLogger(json: boolean): Logger {
  const output = destination({ fd: 1, sync: false, maxLength: MAX_UNWRITTEN_BYTES })
  output.on('error', () => {})
  const asText = (line: string): void => {
    const { time, level, msg, err } = JSON.parse(line)
    const stack = err
      ? `${String(err.stack ?? err)
          .split('\n')
          .map(printable)
          .join('\n')}\n`
      : ''
    output.write(`${time} ${level.toUpperCase().padEnd(5)} ${msg}\n${stack}`)
  }
  return pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    json ? output : { write: asText },
  )
}
