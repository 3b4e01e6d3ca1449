Collections:
- Name: ITSD
  Paper:
    Title: Interactive Two-Stream Decoder for Accurate and Fast Saliency Detection
    URL: https://openaccess.thecvf.com/content_CVPR_2020/html/Zhou_Interactive_Two-Stream_Decoder_for_Accurate_and_Fast_Saliency_Detection_CVPR_2020_paper.html
  README: configs/itsd/README.md
Models: []
