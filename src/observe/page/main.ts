import { duration } from '../../base/text.ts'
import type { FeedPage, Status } from '../report.ts'
import { Dashboard } from './dashboard.ts'
import { byId, setText } from './dom.ts'
import { ask, forgetToken, savedToken, saveToken, Unauthorized } from './session.ts'

const REFRESH_MS = 1000
const STALE_MS = 3500

type State = 'signed-out' | 'no-admin-token' | 'connecting' | 'live' | 'stopping' | 'stale'

/** The time from giving a token until signing out or being refused. An answer that comes after its visit is dropped. */
interface Visit {
  dashboard?: Dashboard
  latest?: { isStopping: boolean; at: number }
}

let visit: Visit | undefined

function setState(state: State, text = ''): void {
  document.body.className = state
  setText('state', text)
}

/** By the clock and not by an error, since a frozen relay gives none. */
function showAge(): void {
  if (!visit) return
  const { latest } = visit
  const age = latest ? Date.now() - latest.at : 0
  setText('age', latest ? `data ${duration(age)} old` : '')
  if (!latest) setState('connecting', 'waiting for the relay')
  else if (age > STALE_MS)
    setState('stale', `stale: no answer from the relay${latest.isStopping ? ', which was stopping' : ''}`)
  else if (latest.isStopping) setState('stopping', 'stopping')
  else setState('live', 'live')
}

function signOut(refusal?: Unauthorized): void {
  const problem = visit?.dashboard ? 'The relay no longer takes that token.' : 'That is not the admin token.'
  setText('problem', refusal && visit ? problem : '')
  setText('age', '')
  visit?.dashboard?.remove()
  visit = undefined
  forgetToken()
  setState(refusal?.relayHasNoToken ? 'no-admin-token' : 'signed-out')
  byId('token').focus()
}

/** Asks once a second for as long as the visit lasts, or at once if `take` returns true. */
async function poll<Answer>(own: Visit, route: () => string, take: (answer: Answer) => boolean): Promise<void> {
  while (visit === own) {
    try {
      const answer = await ask<Answer>(route())
      if (visit === own && take(answer)) continue
    } catch (error) {
      if (visit === own && error instanceof Unauthorized) signOut(error)
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS))
  }
}

/** The feed is asked for apart from the status, and only after it, since it can be megabytes long. */
function openDashboard(own: Visit): Dashboard {
  const dashboard = new Dashboard()
  const { feed } = dashboard
  const take = (page: FeedPage): boolean => {
    feed.add(page)
    return page.more
  }
  void poll(own, () => feed.nextRoute(), take)
  return dashboard
}

function signIn(): void {
  const own: Visit = {}
  visit = own
  showAge()
  const take = (status: Status): boolean => {
    own.dashboard ??= openDashboard(own)
    own.dashboard.show(status)
    own.latest = { isStopping: status.stopping, at: Date.now() }
    showAge()
    return false
  }
  void poll(own, () => 'status', take)
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault()
  const input = byId<HTMLInputElement>('token')
  saveToken(input.value.trim())
  input.value = ''
  signIn()
})
byId('sign-out').addEventListener('click', () => signOut())

setInterval(showAge, REFRESH_MS / 2)
if (savedToken() !== null) signIn()
else {
  byId('token').focus()
  ask('status').catch((error) => !visit && error instanceof Unauthorized && error.relayHasNoToken && signOut(error))
}
