import { setTimeout as sleep } from 'node:timers/promises'
import type { Backend } from '../edges/proxy/backend.ts'
import { type Probe, probe } from '../edges/proxy/probe.ts'

/** However many status pages are open, a backend is pinged no more often than this. */
const PING_EVERY_MS = 5000
/** A login leaves a line in the backend's log, so it is tried again only to see that online mode has been turned off. */
const LOGIN_EVERY_MS = 60_000
/** The page must not wait for a backend that hangs. */
const GLANCE_MS = 300

interface Probing {
  startedAt: number
  /** Unset while the backend has not been seen up since it was last down. */
  loginAt: number | undefined
  running: Promise<Probe>
  last: Probe | undefined
}

/** Probes a running relay's backends, unless their players' traffic shows that they work. */
export class Prober {
  readonly #probings = new WeakMap<Backend, Probing>()

  /** Waits for a fresh answer, with a login. */
  async examine(backend: Backend): Promise<Probe> {
    return this.#isBusy(backend) ? {} : this.#start(backend, backend.pool.available === 0).running
  }

  /** The latest answer, if there is one yet, while the next may still be on its way. */
  async glance(backend: Backend): Promise<Probe | undefined> {
    if (this.#isBusy(backend)) return {}
    const now = performance.now()
    const known = this.#probings.get(backend)
    if (known && now - known.startedAt < PING_EVERY_MS) return known.last
    const loginIsDue = known?.loginAt === undefined || (backend.onlineMode && now - known.loginAt > LOGIN_EVERY_MS)
    const probing = this.#start(backend, loginIsDue && backend.pool.available === 0)
    return Promise.race([probing.running, sleep(GLANCE_MS, probing.last, { ref: false })])
  }

  #isBusy(backend: Backend): boolean {
    return backend.pool.available > 0 && performance.now() - backend.heardAt < PING_EVERY_MS
  }

  #start(backend: Backend, tryLogin: boolean): Probing {
    const { loginAt, last } = this.#probings.get(backend) ?? {}
    const startedAt = performance.now()
    const running = probe(backend.address, tryLogin).then((result) => {
      backend.onlineMode = result.onlineMode ?? backend.onlineMode
      probing.loginAt = result.down || result.frozen ? undefined : tryLogin ? startedAt : loginAt
      probing.last = result
      return result
    })
    const probing: Probing = { startedAt, loginAt, running, last }
    this.#probings.set(backend, probing)
    return probing
  }
}
