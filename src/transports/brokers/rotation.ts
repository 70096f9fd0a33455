import { randomInt } from 'node:crypto'
import { type Address, formatAddress } from '../../base/address.ts'
import { CraftbusError, hasCode, reasonOf } from '../../base/errors.ts'

/** Tries servers in turn. It goes on from where it last was, so one that hangs cannot use up every dial. */
export class Rotation {
  /** Random, so that members spread over the servers. */
  #next = randomInt(2 ** 16)

  /** The first result. If there is none, the error is `REFUSED` only when every server refused. */
  async first<Server extends Address, Result>(
    servers: readonly Server[],
    signal: AbortSignal,
    attempt: (server: Server) => Promise<Result>,
  ): Promise<Result> {
    const failures: { at: string; error: unknown }[] = []
    const start = this.#next
    while (failures.length < servers.length) {
      signal.throwIfAborted()
      const turn = start + failures.length
      const server = servers[turn % servers.length] as Server
      this.#next = turn + 1
      try {
        return await attempt(server)
      } catch (error) {
        if (servers.length === 1) throw error
        failures.push({ at: formatAddress(server), error })
      }
    }
    // Sorted, because an unchanged text is not logged again.
    const text = failures
      .map(({ at, error }) => `${at}: ${reasonOf(error)}`)
      .sort()
      .join('; ')
    throw failures.every(({ error }) => hasCode(error, 'REFUSED'))
      ? new CraftbusError('REFUSED', text)
      : new Error(text)
  }
}
