import { CraftbusError } from './errors.ts'
import { guard, type Logger } from './logger.ts'

/** How long the doctor is told of a fault that has stopped. */
export const RECENT_MS = 10 * 60_000

export interface Deferred<T> {
  promise: Promise<T>
  resolve(value: T): void
  reject(error: unknown): void
}

/** A promise settled from outside. Its rejection is no error when nobody waits for it. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>
  result.promise = new Promise<T>((resolve, reject) => Object.assign(result, { resolve, reject }))
  result.promise.catch(() => {})
  return result
}

/** Stops waiting for `work` after `ms`. The work itself goes on. */
export async function within<T>(ms: number, what: string, work: T | PromiseLike<T>): Promise<T> {
  let timer: NodeJS.Timeout | undefined
  const deadline = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new CraftbusError('TIMEOUT', `${what} took over ${ms} ms`)), ms)
  })
  try {
    return await Promise.race([work, deadline])
  } finally {
    clearTimeout(timer)
  }
}

/** On the global timers, which a test may replace. */
export function pause(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms))
}

/** Doubles from 200 ms to `maxMs`, less up to half at random, so that many members do not retry in step. */
export function backoff(failures: number, maxMs: number): number {
  return Math.min(maxMs, 200 * 2 ** failures) * (0.5 + Math.random() / 2)
}

/** Returns a function that says whether `counter` has grown since the last time that it was asked. */
export function growth(counter: () => number): () => boolean {
  let last = 0
  return () => {
    const before = last
    last = counter()
    return last > before
  }
}

/** A repeating timer that holds no process open. A fault in `work` is logged, and the timer goes on. */
export function every(ms: number, logger: Logger, what: string, work: () => unknown): NodeJS.Timeout {
  return setInterval(() => guard(logger, what, work, undefined), ms).unref()
}

/** Calls back once this tick's promise callbacks have all run, and before any timer or I/O. */
export function atEndOfTick(callback: () => void): void {
  queueMicrotask(() => process.nextTick(callback))
}
