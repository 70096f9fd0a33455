// Asking the relay, and keeping the token.
const TOKEN_KEY = 'craftbus-admin-token'
const ANSWER_MS = 5000

export class Unauthorized extends Error {
  /** Then no token would do. */
  readonly relayHasNoToken: boolean

  constructor({ error, code }: { error?: string; code?: string }) {
    super(error)
    this.relayHasNoToken = code === 'no-admin-token'
  }
}

export const savedToken = (): string | null => sessionStorage.getItem(TOKEN_KEY)
export const saveToken = (token: string): void => sessionStorage.setItem(TOKEN_KEY, token)
export const forgetToken = (): void => sessionStorage.removeItem(TOKEN_KEY)

/** One short request. The page holds no connection, so any number of tabs can be open. */
export async function ask<Answer>(route: string): Promise<Answer> {
  // A header cannot hold other characters. No token has them, so this just makes for a clean refusal.
  const authorization = `Bearer ${savedToken()?.replace(/[^!-~]/g, '?') ?? ''}`
  const signal = AbortSignal.timeout(ANSWER_MS)
  const response = await fetch(route, { headers: { authorization }, cache: 'no-store', signal })
  if (response.status === 401) throw new Unauthorized(await response.json())
  if (!response.ok) throw new Error(`HTTP ${response.status}`)
  return response.json()
}
