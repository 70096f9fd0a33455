import type { Lease } from './lease.ts'
import type { Answer, LeaseRow } from './store.ts'
import { Turns } from './turns.ts'
import type { Watched } from './watch.ts'

/** The leases of one name that one server holds or is about to. Every key here is as the table has it. */
export class Holdings<Value> implements Watched {
  readonly turns = new Turns<string>()
  readonly held = new Map<string, Lease<Value>>()
  /** The tokens of rows that this server has taken, while the commit's answer is on its way. */
  readonly taking = new Map<string, number>()
  /** The tickets of the calls of `acquire` that are under way. */
  readonly tickets = new Map<string, number>()

  isEmpty(): boolean {
    return this.held.size + this.taking.size + this.tickets.size === 0
  }

  keys(): string[] {
    return [...this.held.keys(), ...this.taking.keys(), ...this.tickets.keys()]
  }

  has(key: string): boolean {
    return this.held.has(key) || this.taking.has(key)
  }

  isOwn(key: string, { token, ticket }: LeaseRow): boolean {
    return this.held.get(key)?.token === token || this.taking.get(key) === token || this.tickets.get(key) === ticket
  }

  hold(key: string, lease: Lease<Value>): void {
    // One that this server held without knowing that it had lost it.
    void this.held.get(key)?.handOver()
    this.held.set(key, lease)
  }

  /** Resolves once this server has let go of its lease, if that is older than the ticket. */
  handOver(key: string, ticket: number): Promise<unknown> | undefined {
    const letGo = (): Promise<unknown> | undefined => {
      const lease = this.held.get(key)
      return lease && lease.token < ticket ? lease.handOver() : undefined
    }
    const isTaking = (this.taking.get(key) ?? Infinity) < ticket
    return isTaking ? this.turns.run(key, () => {}).then(letGo) : letGo()
  }

  see(key: string, { owner, token, ticket, mail = 0 }: LeaseRow): Answer | undefined {
    const isWanted = this.handOver(key, ticket) !== undefined
    const lease = this.held.get(key)
    lease?.mailbox.see(mail)
    if (!isWanted || owner === undefined) return undefined
    return lease?.token === token ? lease.answer : this.taking.get(key) === token ? 'stalled' : undefined
  }
}
