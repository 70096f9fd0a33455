import { printable } from '../../base/text.ts'
import type { Status } from '../report.ts'
import { byId, html } from './dom.ts'
import { showFeed } from './feed.ts'
import { drawNetwork } from './network.ts'
import { drawRates } from './rates.ts'

const REFRESH_MS = 1000
const TOKEN_KEY = 'craftbus-admin-token'

let session = new AbortController()
let shownFindings = ''

function show(status: Status): void {
  byId('channels').textContent = status.channels.join(', ')
  drawNetwork(status)
  drawRates(status)
  const fault = status.outbox?.lastError
  byId('outbox-error').textContent = fault ? printable(`The outbox's last error, at ${fault.time}: ${fault.cause}`) : ''
  // Left alone while unchanged, so that its text can be selected and copied.
  if (JSON.stringify(status.findings) === shownFindings) return
  shownFindings = JSON.stringify(status.findings)
  const findings = status.findings.map(({ id, cause, fix }) =>
    html('li', '', html('code', '', printable(id)), html('p', '', printable(cause)), html('p', 'dim', printable(fix))),
  )
  byId('findings').replaceChildren(...(findings.length > 0 ? findings : [html('li', 'clear', 'Nothing found.')]))
}

function setState(state: 'signed-out' | 'live' | 'lost', problem = ''): void {
  document.body.className = state
  byId('state').textContent = { 'signed-out': '', live: 'live', lost: 'no answer from the relay' }[state]
  byId('problem').textContent = problem
}

/** Fetches `route` again and again, until the token is turned down or replaced. */
async function follow(route: string, token: string, use: (response: Response) => Promise<void>): Promise<void> {
  const { signal } = session
  while (!signal.aborted) {
    try {
      const response = await fetch(route, { headers: { authorization: `Bearer ${encodeNonAscii(token)}` }, signal })
      if (response.ok) await use(response)
      else if (response.status === 401) {
        session.abort()
        sessionStorage.removeItem(TOKEN_KEY)
        setState('signed-out', 'That is not the admin token.')
      }
    } catch {
      if (!signal.aborted) setState('lost')
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MS))
  }
}

/** A header cannot hold other characters. No token has them, so this just makes for a clean refusal. */
function encodeNonAscii(token: string): string {
  return token.replace(/[^!-~]/g, '?')
}

function signIn(token: string): void {
  session.abort()
  session = new AbortController()
  sessionStorage.setItem(TOKEN_KEY, token)
  void follow('tap', token, async ({ body }) => void (body && (await showFeed(body))))
  void follow('status', token, async (response) => {
    show(await response.json())
    setState('live')
  })
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault()
  signIn(byId<HTMLInputElement>('token').value.trim())
})

const saved = sessionStorage.getItem(TOKEN_KEY)
if (saved) signIn(saved)
