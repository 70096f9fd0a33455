import { duration, printable } from '../../base/text.ts'
import type { FeedPage, Status } from '../report.ts'
import { byId, setText } from './dom.ts'
import { drawDrops } from './drops.ts'
import { FeedView } from './feed.ts'
import { drawFindings } from './findings.ts'
import { NetworkView } from './network.ts'
import { drawRates } from './rates.ts'
import { drawRecovery } from './recovery.ts'
import { ask, forgetToken, savedToken, saveToken, Unauthorized } from './session.ts'

const REFRESH_MS = 1000
const STALE_MS = 3500

type State = 'signed-out' | 'no-admin-token' | 'connecting' | 'live' | 'stopping' | 'stale'

const network = new NetworkView()
const feed = new FeedView()
let latest: { status: Status; at: number } | undefined
let polling = false

function setState(state: State, text = ''): void {
  document.body.className = state
  setText('state', text)
}

/** By the clock and not by an error, since a frozen relay gives none. */
function showAge(): void {
  if (!polling) return
  const age = latest ? Date.now() - latest.at : 0
  setText('age', latest ? `data ${duration(age)} old` : '')
  if (!latest) setState('connecting', 'waiting for the relay')
  else if (age > STALE_MS)
    setState('stale', `stale: no answer from the relay${latest.status.stopping ? ', which was stopping' : ''}`)
  else if (latest.status.stopping) setState('stopping', 'stopping')
  else setState('live', 'live')
}

function show(status: Status): void {
  latest = { status, at: Date.now() }
  // While it lasts, the doctor tells of it.
  const fault = status.outbox?.role === 'down' ? undefined : status.outbox?.lastError
  setText('channels', status.channels.join(', '))
  setText(
    'outbox-error',
    fault
      ? printable(`The outbox's last error is over. At ${new Date(fault.time).toLocaleString('en-GB')}: ${fault.cause}`)
      : '',
  )
  network.show(status)
  drawRates(status)
  drawDrops(status)
  drawRecovery(status)
  drawFindings(status)
  showAge()
}

function turnedAway({ relayHasNoToken }: Unauthorized): void {
  setText('problem', savedToken() === null ? '' : 'That is not the admin token.')
  setText('age', '')
  forgetToken()
  setState(relayHasNoToken ? 'no-admin-token' : 'signed-out')
}

async function poll(): Promise<void> {
  if (polling) return
  polling = true
  showAge()
  for (;;) {
    try {
      feed.add(await ask<FeedPage>(feed.nextRoute()))
      show(await ask<Status>('status'))
    } catch (error) {
      if (error instanceof Unauthorized) {
        polling = false
        return turnedAway(error)
      }
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS))
  }
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault()
  const input = byId<HTMLInputElement>('token')
  saveToken(input.value.trim())
  input.value = ''
  void poll()
})

byId('sign-out').addEventListener('click', () => {
  forgetToken()
  // That leaves nothing of the network in the page.
  location.reload()
})

setInterval(showAge, REFRESH_MS / 2)
if (savedToken() !== null) void poll()
else {
  ask('status').catch((error) => error instanceof Unauthorized && error.relayHasNoToken && turnedAway(error))
}
