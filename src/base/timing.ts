import { CraftbusError } from './errors.ts'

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

/** Doubles from 200 ms to `maxMs`, less up to half at random, so that many members do not retry in step. */
export function backoff(failures: number, maxMs: number): number {
  return Math.min(maxMs, 200 * 2 ** failures) * (0.5 + Math.random() / 2)
}
