import type { EventEmitter } from 'node:events'
import { guard, type Logger } from './logger.ts'

type Listener = (value: unknown) => unknown

/** Like `emit`, but a listener that throws or rejects is logged, and the others still run. */
export function emitGuarded(
  emitter: EventEmitter,
  logger: Logger,
  event: string,
  value?: unknown,
  wrap = (listener: Listener): Listener => listener,
): void {
  for (const listener of emitter.rawListeners(event)) {
    guard(
      logger,
      `Listener for ${event}`,
      wrap((argument) => listener.call(emitter, argument)),
      value,
    )
  }
}
