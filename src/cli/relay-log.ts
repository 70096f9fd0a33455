import { pino } from 'pino'
import { type Logger, log } from '../base/logger.ts'
import { printable } from '../base/text.ts'
import type { Output } from './output.ts'

export function relayLogger(output: Output, json: boolean): Logger {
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
  const logger = pino(
    { base: null, timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    json ? output : { write: asText },
  )
  output.onDropped = (lines) => log(logger, 'warn', `Dropped ${lines} log lines while standard output was not read`)
  return logger
}

/** Node writes its warnings to standard error, and would wait there for a paused terminal. */
export function logNodeWarnings(logger: Logger): void {
  // With --no-warnings, Node has no listener of its own.
  if (process.listenerCount('warning') === 0) return
  process.removeAllListeners('warning')
  process.on('warning', ({ name, message }) => log(logger, 'warn', `${name}: ${message}`))
}
