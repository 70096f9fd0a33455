export const MAX_NAME_LENGTH = 64
/** Of a server, a service or a fleet's member. */
export const NAME = /^(?!\s)\P{Cc}{1,64}$/u
