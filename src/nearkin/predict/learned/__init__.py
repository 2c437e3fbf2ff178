"""A distance learned from the labels: neighbourhood components analysis with encoded columns.

Small networks map rows to points so that a row's neighbours tend to share its label (Goldberger,
Roweis, Hinton and Salakhutdinov, 2004). They are trained on sampled rows, as in ModernNCA (Ye, Yin,
Zhan and Chao, 2024), on numbers cut into ramps (Gorishniy, Rubachev and Babenko, 2022). They only
place the points: every answer is still a vote of the exact nearest rows.
"""
