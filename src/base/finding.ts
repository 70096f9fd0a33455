/** One thing that the doctor reports. */
export interface Finding {
  /** `<check>/<subject>`, as `doctor.ignore` takes it. */
  id: string
  /** A note is worth knowing, and may well be how the network is meant to be. */
  level: 'fault' | 'note'
  cause: string
  fix: string
  /** The members that it is about. Without this, those are the names in its id. */
  members?: string[]
  /** How often it has happened, where more is worse. */
  times?: number
}
