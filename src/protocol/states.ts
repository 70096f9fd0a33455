// The state that each direction's next frame is read in, and every way in which that changes.
//
// The filter is only right while it agrees with the backend on what state a client's frame will be read in. So no
// client's packet changes a state until the backend has asked for it: each such row names the backend's states too.

type ClientState =
  'opening' | 'legacy-ping' | 'handshake' | 'status' | 'login-start' | 'login' | 'configuration' | 'play'

/** `joining` is play before the play Login, where a plugin message would be discarded. */
type BackendState = 'silent' | 'ping' | 'login' | 'refused' | 'configuration' | 'joining' | 'play'

/** A direction that is left out may be in any state, and stays in it. */
interface Transition {
  client?: { from?: ClientState[]; to?: ClientState }
  backend?: { from?: BackendState[]; to?: BackendState }
}

// biome-ignore format: a table
const TRANSITIONS = {
  // From the client
  legacyPing:               { client: { from: ['opening'],       to: 'legacy-ping' },   backend: { to: 'ping' } },
  firstFrame:               { client: { from: ['opening'],       to: 'handshake' } },
  statusHandshake:          { client: { from: ['handshake'],     to: 'status' },        backend: { to: 'ping' } },
  loginHandshake:           { client: { from: ['handshake'],     to: 'login-start' },   backend: { to: 'login' } },
  loginStart:               { client: { from: ['login-start'],   to: 'login' } },
  acknowledgeLogin:         { client: { from: ['login'],         to: 'configuration' }, backend: { from: ['configuration', 'joining', 'play'] } },
  acknowledgeFinish:        { client: { from: ['configuration'], to: 'play' },          backend: { from: ['joining', 'play'] } },
  acknowledgeConfiguration: { client: { from: ['play'],          to: 'configuration' }, backend: { from: ['configuration'] } },
  // From the backend. Before 1.20.2 there is no configuration, and nothing is acknowledged.
  loginDisconnect:          { backend: { from: ['login'],           to: 'refused' } },
  loginSuccess:             { backend: { from: ['login'],           to: 'configuration' } },
  loginSuccessIntoPlay:     { backend: { from: ['login'],           to: 'joining' },    client: { to: 'play' } },
  finishConfiguration:      { backend: { from: ['configuration'],   to: 'joining' } },
  playLogin:                { backend: { from: ['joining', 'play'], to: 'play' } },
  startConfiguration:       { backend: { from: ['joining', 'play'], to: 'configuration' } },
} satisfies Record<string, Transition>

export type Change = keyof typeof TRANSITIONS

export interface States {
  readonly client: ClientState
  readonly backend: BackendState
}

export const FIRST_STATES: States = { client: 'opening', backend: 'silent' }

/** Undefined if that change cannot happen in these states. */
export function after(states: States, change: Change): States | undefined {
  const { client, backend }: Transition = TRANSITIONS[change]
  if (client?.from?.includes(states.client) === false) return undefined
  if (backend?.from?.includes(states.backend) === false) return undefined
  return { client: client?.to ?? states.client, backend: backend?.to ?? states.backend }
}
