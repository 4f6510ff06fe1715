// The Live tab. The page itself shows the grid, and a camera's answers.

export const live = { id: "live", title: "Live", offered: () => true, open: () => null };
